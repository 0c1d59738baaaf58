"""What may be an individual's name."""

import unicodedata

from reid.data.placeholders import is_placeholder, is_rounded_number

LONGEST_NAME = 200  # Chosen by hand: far more than a tag's number needs.


def tidy_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


def fault_of_name(name: str) -> str:
    """Why this cannot be a name; empty if it can. Some scripts need joiners, which do not print."""
    has_controls = any(unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") for letter in name)
    if has_controls or len(name) > LONGEST_NAME:
        return f"A name is one line of at most {LONGEST_NAME} characters."
    if is_rounded_number(name):
        return f"{name} is a number that a spreadsheet has rounded. Type all its digits, as text."
    # Such a name would join all the photos that it was given to. Programs write nan or NaN.
    if name not in ("", "Nan") and is_placeholder(name):
        return f'{name!r} means "not known", so it is no name. Leave it empty, or add a number.'
    return ""
