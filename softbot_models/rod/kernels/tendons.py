"""Tendons that stretch, go slack, stick and slip.

Over a span of length h that turns by phi, a tendon through the hole m, which moves by d, has the
length l = |h e_z + d + phi x m|. It pulls on the rod with -T dl/dq. A guide holds the tendon until
the tensions on its sides differ by the ratio exp(mu theta), and then lets it slip at that ratio.
"""

from __future__ import annotations

import math
from enum import IntEnum

from softbot_models.common import Array
from softbot_models.compiling import compiled, inner
from softbot_models.rod.kernels.algebra import add_scaled, fill
from softbot_models.rod.kernels.kinematics import add_moment, strain
from softbot_models.rod.kernels.tables import Pull, Tendons
from softbot_models.rod.kernels.vectors import add, put

# What a guide does. Slipping in, the tendon moves towards the motor. SLACK marks a whole tendon.
SLIPS_OUT, STICKS, SLIPS_IN, SLACK = -1, 0, 1, 2
# How modes are found: anew; anew but without a reversal since the last call; or kept as they are.
ANEW, GUARDED, FROZEN = range(3)
# The columns of Tendons.strands, Pull.turns and Pull.strands.
STRAIGHT, COMPLIANCE = 4, 5
BEND, RATIO = 3, 4
LENGTH, TENSION, SHARE, TRUE_TENSION = 0, 4, 5, 6
_LEAST_BEND = 1e-4  # rad; it rounds the corner of |phi| at a straight span


class ActiveSetChange(IntEnum):
    """What an iteration did to the guides' modes. Kernels hold the greatest one's value."""

    NONE = 0
    CHANGED = 1
    OVERRULED = 2  # a guide was made to stick, so the iteration cannot have converged


NONE, CHANGED, OVERRULED = map(int, ActiveSetChange)


@inner
def measure(bend: int, twist: int, tendons: Tendons, q: Array, turns: Array, out: Array) -> None:
    """Set each span's turn, and each strand's length with its gradient in that turn."""
    for span in range(len(turns)):
        x, y, z = strain(bend, twist, tendons.rows[span], q, tendons.elements[span])
        put(turns, span, (x, y, z))
        turns[span, BEND] = math.sqrt(x * x + y * y + _LEAST_BEND**2)
    for tendon in range(len(tendons.drives)):
        first, last = tendons.first[tendon], tendons.first[tendon + 1]
        holes, own = tendons.strands[first:last], out[first:last]
        for span in range(len(holes)):
            mx, my = holes[span, 0], holes[span, 1]
            x, y = holes[span, 2] - turns[span, 2] * my, holes[span, 3] + turns[span, 2] * mx
            z = tendons.spans[span, 0] + turns[span, 0] * my - turns[span, 1] * mx
            own[span, LENGTH] = length = math.sqrt(x * x + y * y + z * z)
            scale = 1 / length
            own[span, 1], own[span, 2] = my * z * scale, -mx * z * scale
            own[span, 3] = (mx * y - my * x) * scale


@inner
def remember(tendons: Tendons, strands: Array, tensions: Array, unslipped: Array) -> None:
    """Note what fixes each strand's stretch while nothing slips, from its length and tension."""
    count = len(tendons.strands)
    for tendon in range(len(tendons.drives)):
        drawn = 0.0
        for k in range(tendons.first[tendon], tendons.first[tendon + 1]):
            unslipped[k] = tensions[k] * tendons.strands[k, COMPLIANCE] - strands[k, LENGTH]
            drawn += unslipped[k] + tendons.strands[k, STRAIGHT]
        unslipped[count + tendon] = -drawn


@inner
def _holding_tension(xs: Array, ys: Array, count: int, compliance: float, stretch: float) -> int:
    """Add a strand to the slip y(x) at a guide. Return the first knot at which y is positive."""
    above = 0
    for knot in range(count):
        ys[knot] += compliance * xs[knot] - stretch
        above += ys[knot] <= 0
    return min(above, count - 1)


@inner
def _find_tensions(
    holes: Array,
    own: Array,
    unslipped: Array,
    turns: Array,
    lead: float,
    drive: float,
    knots: Array,
) -> float:
    """Solve one taut tendon's friction exactly, and return the tension before its base.

    The slip at a guide is a rising, piecewise linear function y of the tension x just beyond it.
    This builds that function from the anchor back to the base, and leaves in TRUE_TENSION the
    tension at which each guide would not slip.
    """
    xs, ys, count = knots[0], knots[1], 2
    xs[0], xs[1], ys[0], ys[1] = 0.0, 1e9, 0.0, 0.0
    for back in range(len(own)):
        k = len(own) - 1 - back
        above = _holding_tension(xs, ys, count, holes[k, COMPLIANCE], unslipped[k] + own[k, LENGTH])
        root, ratio, added = 0.0, turns[k, RATIO], 2 if above else 0
        if above:
            slope = (xs[above] - xs[above - 1]) / (ys[above] - ys[above - 1])
            root = xs[above - 1] - ys[above - 1] * slope
        own[k, TRUE_TENSION] = root
        for knot in range(count - 1, above - 1, -1):
            xs[knot + added], ys[knot + added] = xs[knot] * ratio, ys[knot]
        if above:
            for knot in range(above):
                xs[knot] /= ratio
            xs[above], xs[above + 1], ys[above], ys[above + 1] = (
                root / ratio,
                root * ratio,
                0.0,
                0.0,
            )
        count += added
    if lead == 0:
        return drive
    above = max(_holding_tension(xs, ys, count, lead, drive), 1)
    return xs[above - 1] - ys[above - 1] * (xs[above] - xs[above - 1]) / (ys[above] - ys[above - 1])


@inner
def _choose_modes(own: Array, turns: Array, tension: float, guarded: bool, modes: Array) -> int:
    """Set a tendon's modes. Return the ``ActiveSetChange``.

    Newton's method would jump back and forth over the narrow range in which a guide sticks. So a
    guarded guide sticks for one iteration before it reverses.
    """
    change = NONE
    for k in range(len(own)):
        holding, ratio, mode = own[k, TRUE_TENSION], turns[k, RATIO], STICKS
        if holding * ratio <= tension:
            mode, tension = SLIPS_IN, tension / ratio
        elif holding >= tension * ratio:
            mode, tension = SLIPS_OUT, tension * ratio
        else:
            tension = holding
        own[k, TRUE_TENSION] = tension
        if guarded and mode * modes[k] == -1:
            mode, change = STICKS, OVERRULED
        if mode != modes[k]:
            modes[k], change = mode, max(change, CHANGED)
    return change


@inner
def _share_out(
    holes: Array,
    own: Array,
    unslipped: Array,
    turns: Array,
    lead: float,
    drive: float,
    modes: Array,
) -> None:
    """Set a tendon's tensions for its modes. Strands joined by slipping guides share a stretch."""
    start = 0
    while start < len(own):
        driven = start == 0 and modes[0] != STICKS
        compliance, stretch, share, end = lead * driven, drive * driven, 1.0, start
        while end < len(own) and (end == start or modes[end] != STICKS):
            if modes[end] == SLIPS_IN:
                share /= turns[end, RATIO]
            elif modes[end] == SLIPS_OUT:
                share *= turns[end, RATIO]
            own[end, SHARE] = share
            compliance += share * holes[end, COMPLIANCE]
            stretch += unslipped[end] + own[end, LENGTH]
            end += 1
        tension = drive if driven and lead == 0 else stretch / compliance
        for k in range(start, end):
            own[k, TENSION] = own[k, SHARE] * tension
        start = end


@inner
def find_tensions(
    tendons: Tendons, pull: Pull, stage: int, inputs: Array, friction: float, search: int
) -> int:
    """Set the tensions of measured strands. Return the ``ActiveSetChange``."""
    turns, change, count = pull.turns[stage], NONE, len(tendons.strands)
    for span in range(len(turns) if friction > 0 else 0):
        angle = 0.5 * (turns[span, BEND] + (turns[span - 1, BEND] if span else 0.0))
        turns[span, RATIO] = math.exp(friction * (angle + tendons.spans[span, 1]))
    for tendon in range(len(tendons.drives)):
        first, last = tendons.first[tendon], tendons.first[tendon + 1]
        holes, own = tendons.strands[first:last], pull.strands[stage, first:last]
        modes, unslipped = pull.modes[stage, first:last], pull.unslipped[first:last]
        lead = tendons.drives[tendon, 0]
        drive = tendons.drives[tendon, 2] * inputs[tendon] + tendons.drives[tendon, 1]
        tension = drive  # as it would be without friction
        if lead > 0:
            compliance = lead
            for k in range(len(own)):
                tension += own[k, LENGTH] - holes[k, STRAIGHT]
                compliance += holes[k, COMPLIANCE]
            tension /= compliance
            drive += pull.unslipped[count + tendon]
        slack = modes[0] == SLACK if search == FROZEN else tension < 0
        if slack or friction == 0:
            mode = SLACK if slack else SLIPS_IN
            change = max(change, CHANGED if mode != modes[0] else NONE)
            for k in range(len(own)):
                own[k, TENSION] = own[k, TRUE_TENSION] = 0.0 if slack else tension
                own[k, SHARE], modes[k] = 1.0, mode
            continue
        if search != FROZEN:
            tension = _find_tensions(holes, own, unslipped, turns, lead, drive, pull.knots)
            change = max(change, _choose_modes(own, turns, tension, search == GUARDED, modes))
        _share_out(holes, own, unslipped, turns, lead, drive, modes)
    return change


@inner
def add_pull(bend: int, twist: int, tendons: Tendons, strands: Array, out: Array) -> None:
    """Add the tendons' generalised force, -sum of T dl/dq."""
    for span in range(len(tendons.rows)):
        moment = (0.0, 0.0, 0.0)
        for tendon in range(len(tendons.drives)):
            k = tendons.first[tendon] + span
            if k < tendons.first[tendon + 1]:
                gradient = strands[k, 1], strands[k, 2], strands[k, 3]
                moment = add(moment, gradient, -strands[k, TENSION])
        add_moment(bend, twist, tendons.rows[span], moment, out, tendons.elements[span])


@inner
def _add_wrap(
    bend: int, twist: int, tendons: Tendons, turns: Array, guide: int, factor: float, out: Array
) -> None:
    """Add factor times the gradient of a guide's angle theta."""
    for span in range(max(guide - 1, 0), guide + 1):
        scale = 0.5 * factor / turns[span, BEND]
        direction = scale * turns[span, 0], scale * turns[span, 1], 0.0
        add_moment(bend, twist, tendons.rows[span], direction, out, tendons.elements[span])


@inner
def _add_tension_rates(
    bend: int, twist: int, tendons: Tendons, pull: Pull, stage: int, tendon: int, friction: float
) -> None:
    """Add (dl/dphi) (dT/dq) of one tendon's strands to the spans' rows of ``pull.rates``.

    In a group, T_k = share_k T and dT_k = share_k dT - T_k d(wrap_k), where wrap_k sums mu theta
    over the guides that slip. The group's stretch, the sum of compliance_k T_k, follows its length.
    """
    first, last = tendons.first[tendon], tendons.first[tendon + 1]
    holes, own = tendons.strands[first:last], pull.strands[stage, first:last]
    modes, turns, lead = pull.modes[stage, first:last], pull.turns[stage], tendons.drives[tendon, 0]
    start, reach = 0, (tendons.elements[len(own) - 1] + 1) * (2 * bend + twist)
    group, rate = pull.rates[-2, :reach], pull.rates[-1, :reach]
    while start < len(own):
        driven = start == 0 and modes[0] != STICKS
        compliance, end = lead * driven, start + 1
        while end < len(own) and modes[end] != STICKS:
            end += 1
        fill(group, 0.0)
        if not (driven and lead == 0):
            beyond = 0.0  # the stretch of the group's strands from k on
            for k in range(end - 1, start - 1, -1):
                gradient = own[k, 1], own[k, 2], own[k, 3]
                add_moment(bend, twist, tendons.rows[k], gradient, group, tendons.elements[k])
                compliance += own[k, SHARE] * holes[k, COMPLIANCE]
                beyond += own[k, TRUE_TENSION] * holes[k, COMPLIANCE]
                if friction > 0 and modes[k] != STICKS:
                    _add_wrap(bend, twist, tendons, turns, k, friction * modes[k] * beyond, group)
        fill(rate, 0.0)  # dT_k / share_k
        add_scaled(rate, group, 1 / compliance if compliance > 0 else 0.0)
        for k in range(start, end):
            if friction > 0 and modes[k] != STICKS:
                factor = -friction * modes[k] * own[k, TRUE_TENSION] / own[k, SHARE]
                _add_wrap(bend, twist, tendons, turns, k, factor, rate)
            for axis in range(3):
                add_scaled(pull.rates[3 * k + axis, :reach], rate, own[k, SHARE] * own[k, 1 + axis])
        start = end


@inner
def add_tendon_stiffness(
    bend: int, twist: int, tendons: Tendons, pull: Pull, stage: int, friction: float, out: Array
) -> None:
    """Add the tendons' tangent stiffness, d(sum of T dl/dq)/dq, for the present modes."""
    rates, strands, per = pull.rates, pull.strands[stage], 2 * bend + twist
    for row in range(len(rates)):
        fill(rates[row], 0.0)
    for tendon in range(len(tendons.drives)):
        elastic = friction > 0 or tendons.drives[tendon, 0] > 0
        if elastic and pull.modes[stage, tendons.first[tendon]] != SLACK:
            _add_tension_rates(bend, twist, tendons, pull, stage, tendon, friction)
    for span in range(len(tendons.rows)):
        # T d2l/dphi2 = T (|m|^2 - m m' - g g') / l, for g = dl/dphi
        xx = xy = xz = yy = yz = zz = 0.0
        for tendon in range(len(tendons.drives)):
            k = tendons.first[tendon] + span
            if k < tendons.first[tendon + 1]:
                mx, my = tendons.strands[k, 0], tendons.strands[k, 1]
                x, y, z = strands[k, 1], strands[k, 2], strands[k, 3]
                load = strands[k, TRUE_TENSION] / strands[k, LENGTH]
                xx, yy = xx + load * (my * my - x * x), yy + load * (mx * mx - y * y)
                xy, zz = xy - load * (mx * my + x * y), zz + load * (mx * mx + my * my - z * z)
                xz, yz = xz - load * x * z, yz - load * y * z
        row, element = tendons.rows[span], tendons.elements[span]
        add_moment(bend, twist, row, (xx, xy, xz), rates[3 * span], element)
        add_moment(bend, twist, row, (xy, yy, yz), rates[3 * span + 1], element)
        add_moment(bend, twist, row, (xz, yz, zz), rates[3 * span + 2], element)
        for axis in range(3):
            for degree in range(twist if axis == 2 else bend):
                target = out[element * per + axis * bend + degree]
                add_scaled(target, rates[3 * span + axis], row[degree])


@compiled
def extensions(
    bend: int, twist: int, tendons: Tendons, q: Array, turns: Array, strands: Array, out: Array
) -> None:
    """Set ``out`` (batch, tendons) to each path's length at q (batch, n) less its straight one."""
    for sample in range(len(q)):
        measure(bend, twist, tendons, q[sample], turns, strands)
        for tendon in range(len(tendons.drives)):
            out[sample, tendon] = 0.0
            for k in range(tendons.first[tendon], tendons.first[tendon + 1]):
                out[sample, tendon] += strands[k, LENGTH] - tendons.strands[k, STRAIGHT]
