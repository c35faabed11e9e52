"""Build the site into build/docs. A warning, such as a broken link, fails the build."""

import shutil
import sys
from pathlib import Path

from sphinx.cmd.build import build_main

from docs.site.sources import ROOT, gather

SOURCES = ROOT / "build" / "docs-sources"
SITE = ROOT / "build" / "docs"

for folder in (SOURCES, SITE):
    shutil.rmtree(folder, ignore_errors=True)
gather(SOURCES)
folders = ["--conf-dir", Path(__file__).parent, "--doctree-dir", SOURCES / ".doctrees", SOURCES, SITE]
if status := build_main(["--quiet", "--fail-on-warning", *map(str, folders)]):
    sys.exit(status)
print(f"Open {(SITE / 'index.html').as_uri()}")
