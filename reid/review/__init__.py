"""`python -m reid.review`: the pairs whose answers teach most, on a page that saves answers.csv."""

from reid.cli.launch import Config


def main(config: Config) -> None:
    from reid.cli.grouping import grouping_options
    from reid.review.job import ReviewOptions, review

    review(grouping_options(ReviewOptions, config))
