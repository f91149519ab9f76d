"""An embedded PDF's text, and its first pages as pictures.

PDFium runs in a process of its own, where a file that hangs it or eats memory costs only itself.
"""

import asyncio
import io
import resource
import sys

from pydantic import BaseModel, ConfigDict

from corpus.errors import UnreadableError
from crawler.limits import MAX_PDF_MEMORY, MAX_PDF_PICTURES, MAX_PDF_SECONDS, MAX_PDF_TEXT_PAGES

PIXELS = 2_200_000  # an A4 page at 150 dpi
MAX_SIDE = 20_000

_turn = asyncio.Semaphore(2)


class Pdf(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    pages: int
    lines: list[str]
    pictures: list[bytes]

    @property
    def left_out(self) -> str | None:
        if self.pages <= MAX_PDF_PICTURES:
            return None
        text = f", and the first {MAX_PDF_TEXT_PAGES} as text" * (self.pages > MAX_PDF_TEXT_PAGES)
        return f"of its {self.pages} pages, the first {MAX_PDF_PICTURES} are kept as images{text}"


async def read_pdf(data: bytes) -> Pdf:
    if b"%PDF-" not in data[:1024]:
        raise UnreadableError("not a PDF")
    async with _turn:
        pipe = asyncio.subprocess.PIPE
        command = (sys.executable, "-P", "-m", __name__)
        reader = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, stderr=pipe
        )
        answer, complaint = await reader.communicate(data)
    if reader.returncode == 0:
        return Pdf.model_validate_json(answer)
    limits = f"it takes over {MAX_PDF_SECONDS} s or {MAX_PDF_MEMORY >> 20} MB to read"
    raise UnreadableError(complaint.decode().strip() if reader.returncode == 2 else limits)


def _read(data: bytes) -> Pdf:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(data)
        pdf = Pdf(pages=len(document), lines=[], pictures=[])
        for number in range(min(pdf.pages, MAX_PDF_TEXT_PAGES)):
            page = document[number]
            lines = page.get_textpage().get_text_bounded().splitlines()
            pdf.lines += filter(None, (" ".join(line.split()) for line in lines))
            if number < MAX_PDF_PICTURES:
                width, height = page.get_size()
                scale = min((PIXELS / (width * height)) ** 0.5, MAX_SIDE / max(width, height))
                sink = io.BytesIO()
                page.render(scale=scale).to_pil().save(sink, "JPEG", quality=90)
                pdf.pictures.append(sink.getvalue())
            page.close()
    except pypdfium2.PdfiumError as error:
        print(f"the PDF is damaged or locked ({error})", file=sys.stderr)
        raise SystemExit(2) from None
    return pdf


def _limit(kind: int, most: int) -> None:
    _, ceiling = resource.getrlimit(kind)
    most = most if ceiling == resource.RLIM_INFINITY else min(most, ceiling)
    resource.setrlimit(kind, (most, most))


if __name__ == "__main__":
    _limit(resource.RLIMIT_CPU, MAX_PDF_SECONDS)
    _limit(resource.RLIMIT_DATA, MAX_PDF_MEMORY)
    sys.stdout.write(_read(sys.stdin.buffer.read()).model_dump_json())
