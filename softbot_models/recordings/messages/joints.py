"""Which joints on a JointState topic are an arm's tendons."""

from __future__ import annotations

import re
from collections.abc import Sequence

from softbot_models.recordings.selection.labels import in_series, stem

_LIKE_TENDONS = ("tendon|cable|wire|tension", "cell|spool|winch|motor")


def tendon_joints(groups: Sequence[Sequence[str]], count: int | None = None) -> list[str]:
    """Return the tendons' joints in order, or nothing if the names leave a doubt.

    A message that holds just the tendons gives their order. Those of several publishers, or among
    other joints, are sorted by their number.

    Args:
        groups: The names in each kind of message on the topic, as they first came.
        count: How many inputs the arm has, if that is known.
    """
    names = list(dict.fromkeys(name for group in groups for name in group))
    if len(groups) == 1 or any(len(group) == len(names) for group in groups):
        whole = max(groups, key=len)
        choices = [list(whole)]
    else:
        choices = [in_series(names)]
    for words in _LIKE_TENDONS:
        like = [name for name in names if re.search(words, name, re.IGNORECASE)]
        if like:
            choices.append(
                in_series(like) or next((list(g) for g in groups if {*g} == {*like}), [])
            )
            if words == _LIKE_TENDONS[0] and len(like) > 1 and {*like} != {*choices[0]}:
                choices.reverse()
            break
    else:
        families = [[name for name in names if stem(name) == each] for each in {*map(stem, names)}]
        sets = {frozenset(each): in_series(each) or list(each) for each in (*families, *groups)}
        fitting = [each for each in sets.values() if len(each) == count]
        if len(groups) > 1 and len(fitting) == 1:
            choices += fitting
    return next((each for each in choices if each and count in (None, len(each))), [])
