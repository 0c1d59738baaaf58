import shutil

import pytest

from tests.helpers import MARKUP, TINY, fit

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
# Without these, each window starts processes for a toolbar that nobody sees, and emulates a GPU.
_LEAN = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-features=InitialWebUI,PreloadTopChromeWebUI,RenderDocument,WebUIReloadButton,"
    "SpareRendererForSitePerProcess,WebUIOmniboxAimPopup,WebUIOmniboxPopup",
]
_PICTURES_SHOW = """async () => {
    for (const image of document.images) image.loading = "eager";
    await Promise.all([...document.images].map((image) => image.decode()));
    return [...document.images].every((image) => image.naturalWidth > 0);
}"""


@pytest.fixture(scope="module")
def browser():
    if BROWSER is None:
        pytest.skip("needs Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=_LEAN)


@pytest.fixture
def visit(browser):
    context, problems = (
        browser.new_context(offline=True, viewport={"width": 360, "height": 700}),
        [],
    )

    def visit(path):
        page = context.new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request",
            lambda request: (
                request.url.startswith(("file:", "data:")) or problems.append(request.url)
            ),
        )
        page.goto(path.as_uri())
        page.wait_for_selector("body:not([aria-busy=true])", state="attached")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.evaluate(_PICTURES_SHOW)
        return page

    yield visit
    context.close()
    assert problems == []


@pytest.fixture(scope="session")
def odd(market, tmp_path_factory):
    """A run whose folder and images all have markup in their names."""
    home = tmp_path_factory.mktemp("odd")
    (home / "images").mkdir()
    for file in market.glob("bounding_box_train/*"):
        shutil.copy(file, home / "images" / f"{file.stem}{MARKUP}.png")
    fit(["+dataset=folder", f"dataset.root={home / 'images'}", *TINY], home / MARKUP)
    return home
