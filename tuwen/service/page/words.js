// Everything that the page says, in Chinese and in English.

const counted = (n, word) => `${n.toLocaleString("en")} ${word}${n === 1 ? "" : "s"}`;

const WORDS = {
  otherLanguage: ["English", "中文"],
  search: ["搜索", "Search"],
  placeholder: ["描述画面，或输入图中文字", "A scene, or words in a picture"],
  byImage: ["以图搜索", "Search by an image"],
  removeImage: ["移除图片", "Remove the image"],
  likeThis: ["与此图相似", "Like this image"],
  dropHere: ["松开即可以图搜索", "Drop the image to search by it"],
  find: ["查找", "Find"],
  images: ["图片", "Images"],
  posts: ["文章", "Posts"],
  videos: ["视频", "Videos"],
  audio: ["音频", "Audio"],
  image_b: ["配对图像", "Paired images"],
  modality: ["此图属于", "It belongs with"],
  filters: ["筛选", "Filters"],
  site: ["来源", "Source"],
  anySite: ["全部", "All"],
  author: ["作者", "Author"],
  since: ["从", "From"],
  until: ["到", "To"],
  sort: ["排序", "Sort"],
  byScore: ["最相关", "Best first"],
  byDate: ["最新", "Newest first"],
  welcome: ["搜图片，也搜图里的字", "Search pictures, and the words in them"],
  welcomeHint: [
    "用中文或英文描述画面，或输入海报、证书上的人名和词句。也可以把图片拖入或粘贴到本页。",
    "Describe a scene in Chinese or English, or type a name from a poster or a certificate. You can also drop or paste an image here.",
  ],
  holdings: [
    (images, posts) => `${images.toLocaleString("en")} 张图片 · ${posts.toLocaleString("en")} 篇文章`,
    (images, posts) => `${counted(images, "image")} · ${counted(posts, "post")}`,
  ],
  keys: ["按 / 输入，方向键选择，Enter 打开，Esc 关闭", "/ to type, arrows to move, Enter to open, Esc to close"],
  searching: ["正在搜索…", "Searching…"],
  found: [(n) => `${n} 条结果`, (n) => counted(n, "result")],
  more: ["显示更多", "Show more"],
  nothing: ["没有找到结果", "Nothing found"],
  nothingHint: ["换一种说法，或改为查找其他类型。", "Try other words, or look for another kind of result."],
  filteredHint: ["没有内容符合这些筛选条件。", "Nothing passes these filters."],
  clearFilters: ["清除筛选", "Clear the filters"],
  failed: ["搜索没有完成", "The search did not finish"],
  retry: ["重试", "Try again"],
  unreachable: ["连接不上服务器。请确认 tuwen serve 仍在运行。", "The server cannot be reached. Check that tuwen serve is still running."],
  refused: ["服务器不接受这次搜索。", "The server refused this search."],
  gone: ["该内容已不在索引中。", "This is no longer in the index."],
  tooLarge: ["图片太大，请缩小后再试。", "The image is too large. Scale it down and try again."],
  notAnImage: ["无法把这个文件作为图片读取。", "This file cannot be read as an image."],
  unavailable: ["服务器暂时无法处理，请稍后再试。", "The server cannot answer just now. Try again in a moment."],
  locked: ["需要访问令牌", "This service needs its token"],
  lockedHint: ["请向运行此服务的人索取。", "Ask whoever runs it."],
  token: ["访问令牌", "Token"],
  unlock: ["进入", "Continue"],
  wrongToken: ["令牌不正确。", "That is not the token."],
  untitled: ["（无标题）", "(untitled)"],
  score: ["得分", "Score"],
  signals: ["得分构成", "What the score is made of"],
  picture: ["画面", "Picture"],
  writing: ["图中文字", "Writing"],
  post: ["文章文字", "Post text"],
  copies: [(n) => `另有 ${n} 张近似图`, (n) => `+${counted(n, "near-duplicate")}`],
  moreLikeThis: ["找相似", "More like this"],
  openSource: ["查看原文", "Source"],
  download: ["下载原件", "Original"],
  writingInImage: ["图中文字", "Writing in the image"],
  postText: ["正文", "The post"],
  close: ["关闭", "Close"],
  previous: ["上一条", "Previous"],
  next: ["下一条", "Next"],
  unplayable: ["浏览器无法播放此格式，请下载原件。", "This browser cannot play the format. Download the original."],
};

const asked = new URLSearchParams(location.search).get("lang");
let isChinese = (asked ?? localStorage.getItem("lang") ?? navigator.language).startsWith("zh");

/** A key that only the server knows, such as a new kind of result, stands for itself. */
export function say(key, ...values) {
  const wording = WORDS[key]?.[isChinese ? 0 : 1] ?? key;
  return typeof wording === "function" ? wording(...values) : wording;
}

export function switchLanguage() {
  isChinese = !isChinese;
  localStorage.setItem("lang", isChinese ? "zh" : "en");
}

export function translatePage() {
  document.documentElement.lang = isChinese ? "zh-CN" : "en";
  for (const node of document.querySelectorAll("[data-text], [data-label], [data-placeholder]")) {
    const { text, label, placeholder } = node.dataset;
    if (text) node.textContent = say(text);
    if (label) node.ariaLabel = say(label);
    if (label && node.matches("button")) node.title = say(label);
    if (placeholder) node.placeholder = say(placeholder);
  }
}
