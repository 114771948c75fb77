import re
from pathlib import Path

from django.conf import settings


def test_no_page_has_an_inline_script_or_handler():
    """The report that is saved as a file has to."""
    pages = [path for folder in settings.TEMPLATES[0]["DIRS"] for path in Path(folder).rglob("*.html")]
    inline = re.compile(r"<script(?![^>]* src=)|<[^>]* on[a-z]+=|javascript:")
    assert [path.name for path in pages if inline.search(path.read_text())] == ["report.html"]
