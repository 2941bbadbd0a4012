"""A self-contained HTML page, to save or to show in a notebook."""

import html
from dataclasses import dataclass

from hawkeskit.files import PathLike, atomic_write


@dataclass(frozen=True, repr=False)
class HtmlPage:
    html: str

    def save(self, path: PathLike) -> None:
        with atomic_write(path) as file:
            file.write(self.html.encode())

    def _repr_html_(self) -> str:
        return (
            f'<iframe srcdoc="{html.escape(self.html)}" title="hawkeskit" '
            'sandbox="allow-scripts allow-downloads" style="width:100%;height:900px;border:0">'
            "</iframe>"
        )
