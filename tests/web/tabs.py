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
_SETTLE = """async (revision) => {
    const isIdle = () => document.body?.ariaBusy === "false";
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

    def tick(self, group: str) -> "Tab":
        return self.click(f"[data-group='{group}'] [type=checkbox]")

    def pick(self, photo: int) -> "Tab":
        return self.click(f"[data-photo='{photo}']")

    def name_box(self, group: str):
        return self.page.locator(f"[data-group='{group}'] .name")

    def name(self, group: str, name: str) -> "Tab":
        self.name_box(group).fill(name)
        return self.press("Enter")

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
