"""The columns that can be imported, and the other names that tables give them."""

# Spelled without spaces, hyphens and underscores, as they are looked up.
_NAMES = {
    "image": "image images img imagea imagepath imgpath imagefile imagename imagefilename imageurl "
    "imageurls imgurl imagelink photourl file filename filepath path photo picture jpg png webp "
    "图片 图像 照片 配图 图片路径 图像路径 图片文件 图片名 图片名称 图片文件名 图片链接 图片地址 "
    "图片网址 图片url 文件 文件名 文件路径 路径",
    "video": "video videos videopath videofile videourl mp4 视频 视频路径 视频文件 视频链接",
    "audio": "audio audios audiopath audiofile audiofilepath audiourl wav 音频 录音 音频路径 "
    "音频文件 音频链接",
    "image_b": "imageb imgb imagebpath imageburl pairedimage secondimage 图片b 图像b 配对图片",
    "text": "text texts txt caption captions description content body sentence sentences alttext "
    "正文 文本 文字 内容 描述 说明 图片描述 图片说明 图注 配文",
    "title": "headline heading 标题 题目 文章标题 新闻标题",
    "label": "class category classname 标签 类别 分类",
    "split": "subset partition 划分 数据划分 数据集划分 子集",
    "url": "link permalink pageurl posturl articleurl 链接 网址 原文链接 文章链接 页面链接",
    "author": "authors byline creator 作者 发布者 发布人 撰稿人",
    "published": "date pubdate publishdate publisheddate publishtime publishedat publicationdate "
    "日期 时间 发布时间 发布日期 发表时间 发表日期",
}
COLUMNS = tuple(_NAMES)
SYNONYMS = {name: column for column, names in _NAMES.items() for name in (column, *names.split())}
