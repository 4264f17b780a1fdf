"""Hyperparameters of the Go-Explore search. docs/search.md describes the mechanisms."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from training.config.base import Count, Fraction, NonNegative, Positive, Section

Exponent = Annotated[float, Field(ge=0, le=32)]
StepCount = Annotated[int, Field(ge=0, le=4096)]


class CellSelectionConfig(Section):
    """Which archive entry a rollout starts from."""

    novelty_probability: Fraction = 0.5
    """Share of selections weighted by novelty, in a stage whose exit is unknown. 0 disables them."""
    resource_weight: Exponent = 24
    """A full first resource multiplies an entry's weight by exp(this). 0 ignores resources."""
    novelty_resource_weight: Exponent = 4
    """As resource_weight, in a novelty-weighted selection."""
    count_exponent: Exponent = 4
    """An entry's weight is divided by (1 + its visit count) to this power. 0 ignores visits."""
    superseded_weight: Fraction = 0.02
    """A bucket's factor for each later one with about as much of the first resource. 1 disables it."""
    superseded_by_hit_weight: Fraction = 0.005
    """As superseded_weight, where a hit on a boss gave that progress."""
    resource_tolerance: Fraction = 0.2
    """A later bucket supersedes one that has more of the first resource by up to this share of it."""
    inventory_probability: Fraction = 0.5
    """Share of selections that first sample an inventory class. 0 disables them."""
    inventory_count_offset: Positive = 30
    """A class's weight is 1 / (this + its selection count) squared. A new cell halves that count."""
    min_superseded_weight: Annotated[float, Field(gt=0, le=1)] = 1e-12
    """Lower bound of the product of those factors."""


class ArchiveConfig(Section):
    """Which trajectory each cell keeps."""

    damage_lookahead_steps: StepCount = 3
    """A state followed by damage within this many steps is not archived. 0 disables the filter."""
    inventory_lookahead_steps: StepCount = 32
    """Nor is one followed by a fall in an `inventory` variable within this many. 0 disables the filter."""
    pass_through_weight: NonNegative = 0.6
    """Visit count added by a rollout that passes through a cell; one that starts there adds 1."""
    replacement_min_selections: NonNegativeInt = 4
    """Selections after which an entry may be replaced by one with equal resources."""
    replacement_probability: Fraction = 0.15
    """Probability of that replacement on each visit. 0 disables it."""
    max_cells_per_bucket: PositiveInt = 20_000
    """Limit on the entries of one stage at one progress value."""


class RandomRolloutConfig(Section):
    """The random inputs played from a selected entry."""

    steps: Count = 48
    """Random steps in a rollout."""
    max_hold_steps: Count = 10
    """An action is held for 1 to this many steps."""
    button_period_steps: Count = 5
    """A held button is pressed on one step in this many. 1 holds it down."""
    action_concentration: NonNegative = 0.5
    """Parameter of the Dirichlet distribution of each rollout's action weights. 0 makes them uniform."""
    weight_reuse_probability: Fraction = 0.5
    """Probability that a rollout reuses the action weights that found its entry. 0 disables it."""
    weight_reuse_selections: NonNegativeInt = 4
    """Selections of an entry after which its action weights are no longer reused."""
    stop_at_damage_probability: Fraction = 0.8
    """Share of rollouts that stop at the first damage. 0 disables it."""
    extension_steps: StepCount = 24
    """A rollout continues for this many steps after it finds or improves a cell. 0 disables it."""
    max_extended_steps: Count = 256
    """Limit on the steps that extensions add."""
    batch_steps: Count = 12
    """Steps between two checks for damage and new cells."""
    long_multiplier: Annotated[int, Field(ge=1, le=12)] = 8
    """Length of a long rollout, as a multiple of steps."""
    max_wait_steps: StepCount = 90
    """Longest wait; it is multiplied by the escalation level."""
    settle_steps: tuple[Count, ...] = (6, 12, 32, 128, 256)
    """Idle steps appended, one batch at a time, until the player is steady. Empty disables them."""


class FatalJumpConfig(Section):
    """Retries of jumps and falls that ended in a death."""

    enabled: bool = True
    """Archive each cell passed in mid-air, with the take-off state and the inputs since."""
    max_wait_steps: Count = 120
    """A retry first waits for 1 to this many steps, log-uniformly."""


class PropagationConfig(Section):
    """Rollouts that follow known transitions, to positions that their entry's state has not reached."""

    probability: Fraction = 0.7
    """Probability of such a rollout, where there is a path. 0 disables them."""
    max_selections: NonNegativeInt = 2
    """Selections of an entry after which it starts none."""
    min_path_cells: Count = 5
    """Fewest transitions in a path."""
    max_path_cells: Count = 32
    """Most transitions in a path."""
    max_reached_cells: NonNegativeInt = 3
    """This many of a path's first cells may have been reached with as much of the first resource."""
    noise: Fraction = 0.03
    """Probability of random inputs in place of a transition's."""


class BossConfig(Section):
    """Boss fights. A hit is a step in which `boss_health` falls and progress rises."""

    phase_steps: Count = 16
    """The steps since the last hit are part of the cell, in units of this."""
    max_phase: Annotated[int, Field(ge=0, le=255)] = 12
    """Limit on that coordinate. 0 disables it."""
    reuse_probability: Fraction = 0.7
    """Share of the rollouts after a hit that reuse the inputs of earlier hits. 0 disables them."""
    reuse_hold_probability: Fraction = 0.5
    """Share of the holds in such a rollout that are replaced by the last inputs before a hit."""
    min_reused_steps: Count = 4
    """Fewest inputs reused at a time. The number is log-uniform."""
    max_reused_steps: Count = 32
    """Most inputs reused at a time."""
    max_stored_hits: Count = 64
    """The inputs of this many of a stage's latest hits are kept."""


class RefinementConfig(Section):
    """A second, guided search of a stage that has just been crossed, for a healthier or shorter route."""

    max_steps_ratio: NonNegative = 60
    """Its step limit, as a multiple of the first crossing's length. 0 disables it."""
    distance_weight: NonNegative = 2
    """An entry's cost is its steps plus this times its distance. More gives longer routes."""
    final_distance_weight: NonNegative = 4
    """distance_weight moves linearly to this at the step limit, so that a hard stage is still crossed."""
    selection_cost: Positive = 5
    """Added to that cost for each visit."""
    resource_cost: NonNegative = 2500
    """Added to that cost for the loss of the whole first resource."""
    guided_probability: Fraction = 0.9
    """Probability that an unvisited entry's rollout follows the graph. The others are random."""
    guided_decay_visits: Positive = 10
    """Visits after which that probability has halved."""
    min_noise: Annotated[float, Field(gt=0, le=1)] = 0.005
    """Least probability of random inputs in place of a transition's. It is log-uniform for each rollout."""
    max_noise: Annotated[float, Field(gt=0, le=1)] = 0.3
    """Greatest such probability."""
    max_noise_steps: Count = 5
    """Random inputs last for 1 to this many steps."""
    max_lead_in_steps: StepCount = 12
    """A transition's stored inputs begin up to this many steps before it leaves its first cell."""
    shortest_inputs_probability: Fraction = 0.95
    """Probability that a transition's shortest inputs are used, and not its latest."""
    refresh_rollouts: Count = 16
    """Rollouts between two computations of the paths."""


class EscalationConfig(Section):
    """What a stalled search tries. Thresholds count rollouts in the last stage without a new region."""

    region_size: Count = 4
    """Side of a region, in cells."""
    long_rollouts_after: NonNegativeInt = 1200
    """Threshold for long rollouts and initial waits. 0 disables this level."""
    long_probability: Fraction = 0.05
    """Probability of a long rollout past that threshold."""
    wait_probability: Fraction = 0.4
    """Probability of a wait past that threshold."""
    fine_cells_after: NonNegativeInt = 2500
    """Threshold for subdividing the stage's cells horizontally. 0 disables this level."""
    fine_cell_width: Annotated[int, Field(ge=1, le=16)] = 4
    """Width of a subdivided cell, in pixels."""
    all_actions_after: NonNegativeInt = 5000
    """Threshold for keys outside the game's action set. 0 disables this level."""
    all_actions_probability: Fraction = 0.3
    """Share of rollouts that use those keys past that threshold."""
    extra_death_interval: NonNegativeInt = 8000
    """A search low on resources may lose one more life after each such number of rollouts. 0 disables it."""
    low_resource_fraction: Fraction = 0.5
    """The first resource is low below this share of its maximum."""
    continue_after_death_probability: Fraction = 0.3
    """Share of rollouts that continue after a death, once deaths are allowed."""


class BacktrackingConfig(Section):
    """Rollouts in earlier stages whose best crossing loses some of the first resource."""

    max_probability: Fraction = 0.5
    """Largest share of rollouts that go to earlier stages. 0 disables backtracking."""
    loss_weight: Positive = 2
    """A stage's probability is this times the share of the resource lost in it."""
    decay_rollouts: Positive = 400
    """Rollouts without improvement after which that probability has halved."""


class GraphConfig(Section):
    """The transition graph. Costs are in steps."""

    edge_cost: NonNegative = 3
    """Added to every edge's step count."""
    uncertainty_cost: NonNegative = 12
    """Added after division by the edge's damage-free traversal count. 0 trusts a single traversal."""
    damage_cost: NonNegative = 200
    """Added to an edge with no damage-free traversal."""
    mask_persistent_variables: bool = True
    """Use one path for all values of a persistent variable until the paths diverge."""
    max_shared_detour: NonNegative = 16
    """Largest mean extra cost of an edge on such a shared path."""
    max_cells_per_stage: PositiveInt = 100_000
    """Limit on a stage's nodes."""


class ExpansionConfig(Section):
    """Rollouts that add edges to the graph of a stage that has been crossed."""

    min_rollouts_per_cell: NonNegative = 1.5
    """Length of the first pass, which covers the whole stage. 0 disables it."""
    max_rollouts_per_cell: NonNegative = 25
    """Limit for the second pass, which connects cells with no path to the exit. 0 disables it."""
    max_disconnected_fraction: Fraction = 0.03
    """The second pass ends when at most this share of cells is disconnected."""
    wait_probability: Fraction = 0.15
    """Probability that a rollout begins with a wait."""
    detour_scale: Positive = 50
    """Detour from the shortest path, in steps, that halves a cell's weight in the first pass."""
    distance_offset: Positive = 20
    """Second-pass weights are 1 / (this + steps behind the foremost disconnected cell) squared."""
    batch_size: Count = 64
    """Selections between two computations of the distances."""


class StateCacheConfig(Section):
    """Emulator states kept in memory. Any other state is rebuilt by replaying inputs."""

    max_states: PositiveInt = 8192
    """Capacity; a state takes about 18 kB."""
    min_save_steps: StepCount = 20
    """A rollout's start is saved if reaching it took at least this many replayed steps."""
    segment_steps: Count = 256
    """A long replay saves a state at intervals of at least this many steps."""


class SearchConfig(Section):
    """The search, and the transition graph that it builds."""

    use_bundled_route: bool = True
    """A new training run starts from the game's bundled route if one replays. `explore` never does."""
    extra_workers: Annotated[int, Field(ge=0, le=64)] = 1
    """Emulators beyond one per core; they keep the cores busy while results are processed."""
    tasks_per_worker: Count = 2
    """Rollouts in flight for each emulator."""
    selection: CellSelectionConfig = CellSelectionConfig()
    archive: ArchiveConfig = ArchiveConfig()
    rollout: RandomRolloutConfig = RandomRolloutConfig()
    fatal_jumps: FatalJumpConfig = FatalJumpConfig()
    propagation: PropagationConfig = PropagationConfig()
    boss: BossConfig = BossConfig()
    refinement: RefinementConfig = RefinementConfig()
    escalation: EscalationConfig = EscalationConfig()
    backtracking: BacktrackingConfig = BacktrackingConfig()
    graph: GraphConfig = GraphConfig()
    expansion: ExpansionConfig = ExpansionConfig()
    state_cache: StateCacheConfig = StateCacheConfig()
