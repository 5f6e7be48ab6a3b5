"""Opening a report as a reviewer would, and looking for faults in its layout."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    """Yields a function that opens a file offline, and gives the page and its complaints."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )

        def open_file(path):
            page, complaints = browser.new_context(offline=True).new_page(), []
            address = path.resolve().as_uri()
            page.on("console", lambda message: complaints.append(message.text))
            page.on("pageerror", lambda error: complaints.append(str(error)))
            page.on("request", lambda r: r.url != address and complaints.append(r.url))
            page.goto(address)
            page.emulate_media(media="print")
            page.set_viewport_size({"width": 688, "height": 1000})  # A4 within its margins
            return page, complaints + page.evaluate(_LAYOUT_FAULTS)

        yield open_file
        browser.close()


_LAYOUT_FAULTS = """() => {
    const faults = [], root = document.documentElement;
    const words = text => text.textContent.replace(/\\s*\\n\\s*/g, "");
    if (root.scrollWidth > root.clientWidth) faults.push("the page is wider than the paper");
    for (const svg of document.querySelectorAll("svg")) {
        const frame = svg.getBoundingClientRect();
        if (frame.height > 1000) faults.push("a figure is taller than the paper");
        const texts = [...svg.querySelectorAll("text")].map(t => [t, t.getBoundingClientRect()]);
        texts.forEach(([text, a], i) => {
            if (a.left < frame.left - 2 || a.right > frame.right + 2
                || a.top < frame.top - 2 || a.bottom > frame.bottom + 2)
                faults.push(`"${words(text)}" is cut off`);
            for (const [other, b] of texts.slice(0, i))
                if (text.parentNode !== other.parentNode
                    && Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
                    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2)
                    faults.push(`"${words(text)}" overlaps "${words(other)}"`);
        });
    }
    return faults;
}"""
