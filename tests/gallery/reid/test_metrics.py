import pytest

from herdsight_gallery.reid.metrics import (
    Outcome,
    compute_balanced_accuracies,
    compute_calibration_error,
    compute_rates,
)


def test_the_rates_on_a_case_worked_out_in_full():
    outcomes = [
        Outcome("a", is_impostor=False, is_correct=True, is_accepted=True),
        Outcome("a", is_impostor=False, is_correct=True, is_accepted=False),
        Outcome("a", is_impostor=False, is_correct=False, is_accepted=True),
        Outcome("b", is_impostor=False, is_correct=True, is_accepted=True),
        Outcome("x", is_impostor=True, is_correct=False, is_accepted=True),
        Outcome("x", is_impostor=True, is_correct=False, is_accepted=False),
    ]
    assert compute_rates(outcomes) | compute_balanced_accuracies(outcomes) == pytest.approx(
        {"top_1": 3 / 4, "named_right": 2 / 4, "named_wrong": 1 / 4, "strangers_named": 1 / 2}
        | {"BAKS": (1 / 3 + 1) / 2, "BAUS": 1 / 2}
    )


def test_overconfidence_and_underconfidence_do_not_cancel():
    confident = [Outcome(1, False, is_correct, True, 0.95) for is_correct in (True, False)]
    unconfident = [Outcome(1, False, is_correct, False, 0.05) for is_correct in (True, False)]
    assert compute_calibration_error(confident + unconfident) == pytest.approx(0.45)
