"""Makes tuwen/demo/site, the fictional school site that `tuwen demo` serves.

The content is data: posts.toml (the posts), drawings.toml (textless pictures), layouts.toml
(pictures with writing) and templates/ (pages). Imports Pillow and Jinja, and nothing from tuwen.
"""
