from html.parser import HTMLParser

from unbraid_core import Spec
from unbraid_core.report import render


class Parsed(HTMLParser):
    """A page's tags, text and table rows, as a browser would parse them."""

    def __init__(self, html):
        super().__init__()
        self.html = html
        self.tags, self.pieces, self.rows = [], [], []
        self.feed(self.html)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, data):
        if data.strip() and self.lasttag != "style":
            self.pieces.append(data)
            if self.rows:
                self.rows[-1].append(data.replace("\xa0", " "))

    def styled(self, style):
        return [attributes for _, attributes in self.tags if attributes.get("class") == style]

    def has_row(self, *cells):
        return any(tuple(row[: len(cells)]) == cells for row in self.rows)


class Page(Parsed):
    """The report of a separation."""

    def __init__(self, summary, sketch, spec=None, title="", means=None):
        super().__init__(render(summary, sketch, spec or Spec(), title, means))
