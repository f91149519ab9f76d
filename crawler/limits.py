"""What one page may cost. Each is well above what real sites bring."""

MAX_REDIRECTS = 10
MAX_URL_LENGTH = 2000
MAX_PAGE_BYTES = 24 << 20  # some editors paste their pictures into the page
MAX_TAGS = 400_000
MAX_SITEMAP_BYTES = 50 << 20  # the protocol's own limit

MAX_POST_IMAGES = 500
MAX_POST_BYTES = 256 << 20
MAX_ALIASES = 20

MAX_PDFS = 5
MAX_PDF_TEXT_PAGES = 200
MAX_PDF_PICTURES = 20
MAX_PDF_SECONDS = 60
MAX_PDF_MEMORY = 1 << 30
