"""`serve`: the HTTP API and the search page. Only this package uses FastAPI."""
