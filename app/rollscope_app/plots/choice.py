"""Which keys get a plot."""

from rollscope_app.view import View, matches

_BY_THEMSELVES = 12
MOST_FOUND = 24


def plotted_keys(ranked: list[str], view: View) -> list[str]:
    if view.search.strip():
        found = [key for key in ranked if matches(key, view.search)]
        added = [key for key in found[MOST_FOUND:] if key in view.added_plots]
        return found[:MOST_FOUND] + added
    added = [key for key in view.added_plots if key in ranked]
    keys = dict.fromkeys([*ranked[:_BY_THEMSELVES], *added])
    return [key for key in keys if key not in view.closed_plots]
