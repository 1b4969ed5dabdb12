import sys

from docs.generate import FOLDER, PAGES, written

for name in sys.argv[1:] or PAGES:
    (FOLDER / f"{name}.md").write_text(written(name), encoding="utf-8")
