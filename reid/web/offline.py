"""The pages that work without a server, each as one file."""

CATALOGUE_PAGE = "catalogue.html"


def write_catalogue_page(out, catalogue, summary, upright):
    (out / CATALOGUE_PAGE).write_text(f"among {summary['images']} images")


def write_review_page(out, questions, subjects, earlier, upright):
    (out / "review.html").write_text("")
