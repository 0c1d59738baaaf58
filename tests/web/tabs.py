"""A browser's tab, worked as a person would."""

from pathlib import Path
from typing import NamedTuple

_READ_GROUPS = """() => [...document.querySelectorAll("section.group")].map((section) => [
    section.dataset.group,
    section.querySelector(".name")?.value ?? "",
    section.querySelector("[type=checkbox]")?.checked ?? false,
    [...section.querySelectorAll(".tile")].map((tile) => [
        Number(tile.dataset.photo), tile.lastChild.textContent, tile.ariaPressed === "true"]),
    section.querySelector(".tally").textContent,
])"""
_READ_PHOTOS = """(images) => images.map((image) => Number(image.src.split("/").at(-2)))"""
_MOVE_THE_CLOCK_ON = """() => {
    const now = performance.now.bind(performance);
    performance.now = () => now() + 1000;
}"""
_TAKE_NOTICE = """() => {
    const words = notice.textContent;
    notice.textContent = "";
    return words;
}"""
_SETTLE = """async (revision) => {
    const isAsking = () => document.querySelector("dialog.small[open]");
    const isIdle = () => document.body?.ariaBusy === "false" || isAsking();
    const isCurrent = () => revision === null || +document.body.dataset.revision === revision;
    for (const end = Date.now() + 20000; Date.now() < end; ) {
        await new Promise((resolve) => setTimeout(resolve, 2));
        if (isIdle() && isCurrent()) return;
    }
    throw new Error("The page does not come to rest.");
}"""


class Tile(NamedTuple):
    photo: int
    status: str
    is_selected: bool


class Shown(NamedTuple):
    """A group as the Catalogue page shows it."""

    id: str
    name: str
    is_ticked: bool
    tiles: list[Tile]
    tally: str


class Tab:
    def __init__(self, page) -> None:
        self.page = page

    def settle(self, revision: int | None = None) -> "Tab":
        self.page.evaluate(_SETTLE, revision)
        return self

    def go(self, address: str) -> "Tab":
        self.page.goto(address)
        return self.settle()

    def reload(self) -> "Tab":
        self.page.reload()
        return self.settle()

    def poll(self, revision: int | None = None) -> "Tab":
        self.page.evaluate("window.poll?.()")
        return self.settle(revision)

    def click(self, selector: str) -> "Tab":
        self.page.dispatch_event(selector, "click")
        return self.settle()

    def press(self, *keys: str) -> "Tab":
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()
        return self

    def search(self, words: str) -> "Tab":
        self.page.fill("#search", words)
        self.page.locator("#search").blur()
        return self.settle()

    def choose_name(self, name: str) -> "Tab":
        """Answer the question that a merge of named groups asks. The page waits for that."""
        self.page.get_by_role("button", name=f"Merge as {name}", exact=True).dispatch_event("click")
        return self.settle()

    def overrule(self) -> "Tab":
        """Agree, if a merge asks whether to overrule an earlier decision."""
        agree = "dialog[open] button:text-is('They are one individual')"
        if self.page.is_visible(agree):
            self.page.dispatch_event(agree, "click")
            self.page.wait_for_selector(agree, state="detached")
        return self.settle()

    def photos_in(self, selector: str) -> list[int]:
        """The photos whose pictures are in a part of one of the app's pages."""
        return self.page.eval_on_selector_all(f"{selector} img", _READ_PHOTOS)

    def tick(self, group: str) -> "Tab":
        return self.click(f"[data-group='{group}'] [type=checkbox]")

    def pick(self, photo: int) -> "Tab":
        return self.click(f"[data-photo='{photo}']")

    def name_box(self, group: str):
        return self.page.locator(f"[data-group='{group}'] .name")

    def name(self, group: str, name: str) -> "Tab":
        self.name_box(group).fill(name)
        return self.press("Enter")

    def look_for_a_second(self) -> "Tab":
        """Check takes no key just after a change from elsewhere. This moves its clock on."""
        self.page.evaluate(_MOVE_THE_CLOCK_ON)
        return self

    def take_notice(self) -> str:
        """It is cleared, so that it is not taken for that of a later action."""
        return self.page.evaluate(_TAKE_NOTICE)

    def can_press(self, button: str) -> bool:
        return self.page.evaluate("(id) => !document.getElementById(id).disabled", button)

    def text(self, selector: str = "#notice") -> str:
        return self.page.text_content(selector)

    def groups(self) -> list[Shown]:
        return [
            Shown(id, name, is_ticked, [Tile(*tile) for tile in tiles], tally)
            for id, name, is_ticked, tiles, tally in self.page.evaluate(_READ_GROUPS)
        ]

    def save(self, path: Path) -> Path:
        with self.page.expect_download() as download:
            self.page.click("#save")
        assert download.value.suggested_filename == "answers.csv"
        download.value.save_as(path)
        return path

    def fits(self) -> bool:
        return self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
