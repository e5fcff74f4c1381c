"""MkDocs hooks that bring into the manual what its pages link to outside docs/."""
# mypy: disable-error-code="import-not-found"

import html
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
TOP_PAGES = {"README.md": "index.md"} | {
    name: name for name in ("CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md")
}
LINK = re.compile(r"\]\((?!http|#)([^)#]+)")
LONGEST_SHOWN = 20000


def page_of(target: Path) -> str:
    if target.is_relative_to(ROOT / "docs"):
        return str(target.relative_to(ROOT / "docs"))
    name = str(target.relative_to(ROOT))
    return TOP_PAGES.get(name, f"files/{name.replace('/', '-')}.md")


def listing(target: Path) -> str:
    """A file's text, or that of each short file in a folder."""
    parts = [f"# {target.relative_to(ROOT)}"]
    for file in sorted(target.rglob("*.*")) if target.is_dir() else [target]:
        if file.stat().st_size <= LONGEST_SHOWN and "__pycache__" not in file.parts:
            parts += [f"## `{file.name}`", f"<pre><code>{html.escape(file.read_text())}</code></pre>"]
    return "\n\n".join(parts)


def on_files(files: Any, config: Any) -> Any:
    for name, page in TOP_PAGES.items():
        files.append(File.generated(config, page, abs_src_path=str(ROOT / name)))
    for source in (*map(ROOT.joinpath, TOP_PAGES), *ROOT.glob("docs/*.md")):
        for target in ((source.parent / link).resolve() for link in LINK.findall(source.read_text())):
            if (
                target.exists()
                and page_of(target).startswith("files/")
                and page_of(target) not in files.src_uris
            ):
                files.append(File.generated(config, page_of(target), content=listing(target)))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if "/" in page.file.src_uri:
        return markdown
    folder = Path(page.file.abs_src_path).parent
    return LINK.sub(lambda link: "](" + page_of((folder / link[1]).resolve()), markdown)
