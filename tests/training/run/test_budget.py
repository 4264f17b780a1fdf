from types import SimpleNamespace

from training.run.budget import Budget


def create_deadline(seconds, elapsed_seconds):
    return SimpleNamespace(
        seconds=seconds, elapsed_seconds=elapsed_seconds, remaining_seconds=seconds - elapsed_seconds
    )


def test_a_time_budget_leaves_its_reserve_and_estimates_steps_at_the_mean_rate():
    budget = Budget(
        create_deadline(100, 30), None, lambda: 2000, 10, previous_steps=2000, previous_seconds=10
    )
    assert (budget.total, budget.used, budget.remaining, budget.run_progress) == (90, 30, 60, 0.4)
    assert budget.convert_to_steps(budget.remaining) == 6000


def test_a_step_budget_ignores_the_clock_until_the_deadline():
    budgets = [Budget(create_deadline(100, elapsed), 1000, lambda: 250, 10) for elapsed in (1, 80, 90)]
    assert [budget.remaining for budget in budgets] == [750, 750, 0]
    assert {budget.run_progress for budget in budgets} == {0.25}
