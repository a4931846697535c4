"""Ask a page a question in headless Chromium."""

import base64
import hashlib
import html
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--dump-dom",
]
PATIENCE_S = 120


def evaluate(page: Path, body: str) -> Any:
    """What a JavaScript function body returns, run after the page's own scripts.

    It runs in a copy of the page whose content security policy allows this one script more.
    """
    if CHROMIUM is None:
        raise RuntimeError("Put chromium or google-chrome on the PATH.")
    script = f"document.body.textContent = JSON.stringify((() => {{ {body} }})());"
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    text = page.read_text("utf-8").replace("script-src", f"script-src 'sha256-{digest}'", 1)
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, page.name)
        copy.write_text(f"{text}<script>{script}</script>", "utf-8")
        flags = [*FLAGS, f"--user-data-dir={folder}/profile", *["--no-sandbox"] * is_root]
        shown = subprocess.check_output(
            [CHROMIUM, *flags, copy.as_uri()], stderr=subprocess.DEVNULL, timeout=PATIENCE_S
        )
    return json.loads(html.unescape(re.findall(r"<body>(.*)</body>", shown.decode(), re.S)[0]))
