"""A university site of any size, made up as it is served.

Its "full" pages have the bulk of real ones: 60 menu links, a sidebar, and text in a word
processor's spans. Its "bare" pages have none of that, which leaves extraction least to gain.
"""

import asyncio
import random
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

SECTIONS = 10
PER_LIST = 20
CHARACTERS = "学院研究生教授会议报告实验室科技创新大赛获奖团队合作交流发展数据智能系统网络安全课程"
_words = random.Random(0)
WORDS = ["".join(_words.choices(CHARACTERS, k=_words.randint(1, 3))) for _ in range(5000)]
MENU = "".join(
    f'<li class="item"><a href="/s{section}/list1.htm">栏目{WORDS[section]}</a><ul>'
    + "".join(
        f'<li class="sub"><a href="/s{section}/list1.htm#{n}">{WORDS[section * 9 + n]}</a></li>'
        for n in range(5)
    )
    + "</ul></li>"
    for section in range(SECTIONS)
)
SECTION_LINKS = "".join(f'<a href="/s{n}/list1.htm">栏目</a>' for n in range(SECTIONS))
SPAN = '<span style="font-family:宋体;font-size:16px;line-height:150%">{}</span>'


def title(post: int) -> str:
    return "".join(random.Random(post).choices(WORDS, k=9))


def entries(posts: range) -> str:
    return "".join(
        f'<li><a href="/info/{post}.htm">{title(post)}</a><span>2025-03-{post % 28 + 1}</span></li>'
        for post in posts
    )


LATEST = entries(range(8))


def framed(name: str, main: str, is_full: bool) -> bytes:
    menu, latest = (MENU, LATEST) if is_full else (SECTION_LINKS * (name == "首页"), "")
    return f"""<!DOCTYPE html><html><head><meta charset="utf-8"><title>{name}-子虚大学</title>
    <link rel="stylesheet" href="/site.css"><script src="/site.js"></script></head><body>
    <div class="top"><a href="/">子虚大学</a></div><div class="lm"><ul>{menu}</ul></div>
    <div class="wrap"><div class="left"><h3>最新消息</h3><ul>{latest}</ul></div>
    <div class="right"><div class="wz">当前位置：<a href="/">首页</a> &gt; 正文</div>{main}</div>
    </div><div class="bq"><p>版权所有 子虚大学 地址：乌有市青云路一号</p></div></body></html>
    """.encode()


def post_page(post: int, is_full: bool) -> bytes:
    draw, span = random.Random(-post), SPAN if is_full else "{}"
    paragraphs = "".join(
        '<p style="text-indent:2em">'
        + "".join(span.format("".join(draw.choices(WORDS, k=14)) + mark) for mark in "，，，。")
        + "</p>"
        for _ in range(draw.randint(2, 14 if is_full else 4))
    )
    return framed(
        title(post),
        f'<h1>{title(post)}</h1><div class="xx">发布时间：2025-03-{post % 28 + 1} 作者：林小满 '
        f'浏览次数：{post % 997}</div><div class="nr">{paragraphs}</div>'
        f'<p>上一篇：<a href="/info/{max(0, post - 1)}.htm">{title(post - 1)}</a></p>',
        is_full,
    )


def page(path: str, posts: int, is_full: bool) -> bytes | None:
    folder, _, name = path.removesuffix(".htm").removeprefix("/").partition("/")
    if folder == "info":
        return post_page(int(name), is_full)
    if not name:
        return None if folder else framed("首页", f"<ul>{entries(range(PER_LIST))}</ul>", is_full)
    number, own = int(name.removeprefix("list")), range(int(folder[1:]), posts, SECTIONS)
    older = f'<a href="list{number + 1}.htm">下一页</a>' * (number * PER_LIST < len(own))
    return framed(
        "列表", f"<ul>{entries(own[(number - 1) * PER_LIST :][:PER_LIST])}</ul>{older}", is_full
    )


def posts_among(pages: int) -> int:
    return pages * PER_LIST // (PER_LIST + 1)


async def serve(pages: int, style: str) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while request := await reader.readuntil(b"\r\n\r\n"):
                body = page(request.split()[1].decode(), posts_among(pages), style == "full")
                head = (
                    f"HTTP/1.1 {'200 OK' if body else '404 Not Found'}\r\n"
                    f"Content-Type: text/html\r\nContent-Length: {len(body or b'')}\r\n\r\n"
                )
                writer.write(head.encode() + (body or b""))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    server = await asyncio.start_server(answer, "127.0.0.1", 0)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/", flush=True)
    await server.serve_forever()


@contextmanager
def serving(pages: int, style: str = "full") -> Iterator[str]:
    """From a process of its own. Yields the site's URL."""
    command = [sys.executable, "-m", "benchmarks.large_site", str(pages), style]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), sys.argv[2]))
