"""Duels between simulated timers, so that nothing here depends on the machine's speed."""

import random

from tilery.tools.tuning.duel import duel


def machine(seed):
    """Timers that share slow spells, and each have jitter and rare stalls of their own."""
    draw, slowdown = random.Random(seed), 1.0

    def timer(seconds):
        def turn():
            nonlocal slowdown
            if draw.random() < 0.05:
                slowdown = draw.choice([1.0, 1.5, 2.0])
            return seconds * slowdown * draw.uniform(1, 1.06) * (5 if draw.random() < 0.02 else 1)

        return turn

    return timer


def wins(seconds):
    timers = map(machine, range(300))
    return sum(duel(timer(1), timer(seconds)).is_won for timer in timers)


def test_noise_makes_no_winner():
    assert wins(1.0) <= 2
    assert wins(1.05) == 0


def test_a_real_gain_shows_through_noise():
    assert wins(0.88) > 270


def test_a_gain_too_small_to_matter_does_not_win():
    assert not duel(lambda: 1.0, lambda: 0.995).is_won


def test_a_hopeless_challenger_gets_one_turn():
    assert len(duel(lambda: 1.0, lambda: 3.0).challenger) == 1
    assert duel(lambda: 1.0, lambda: 4.0, to_the_end=True).ratios == [0.25] * 15


def test_a_duel_that_is_cut_short_has_no_winner():
    stops = iter([False] * 5 + [True])
    result = duel(lambda: 2.0, lambda: 1.0, stop=lambda: next(stops))
    assert (result.gain, result.is_won) == (2, False)
