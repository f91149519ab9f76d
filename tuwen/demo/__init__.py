"""A small fictional site, and a tour of tuwen on it. `scripts/demo_site` makes the site."""
