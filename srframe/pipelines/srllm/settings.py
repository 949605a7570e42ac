"""The srllm Proposer's settings. The defaults are ours; `pipeline.py` has the paper's."""

from pydantic import Field

from srframe.core import Settings


class PriorSettings(Settings):
    min_length: int = Field(
        default=1, ge=1, description="Fewest tokens; over 1, the root is an operator."
    )
    usual_length: int | None = Field(
        default=11, ge=1, description="Centre of the soft priors, or L/2."
    )
    length_variance: float | None = Field(
        default=12, gt=0, description="Their width, or centre/1.3."
    )
    soft_short: bool = Field(
        default=False, description="Discourage finishing before the usual length."
    )
    soft_long: bool = Field(
        default=True, description="Discourage operators after the usual length."
    )
    inverse: bool = Field(default=True, description="No function directly under its inverse.")
    nesting: bool = Field(default=True, description="No function below one of its own family.")
    units: bool = Field(default=True, description="Only tokens that can have the slot's unit.")
    constant_child: bool = Field(default=True, description="No constant as a function's argument.")
    two_constants: bool = Field(default=True, description="No operator on two constants.")
    self_cancel: bool = Field(default=True, description="No u - u or u/u.")
    power: bool = Field(
        default=False, description="pow takes a variable, and no variable exponent."
    )
    leaf_share: float | None = Field(
        default=0.45,
        gt=0,
        lt=1,
        description="Chance of a leaf; with none, all tokens weigh the same.",
    )


class PolicySettings(Settings):
    hidden: int = Field(default=32, ge=1, description="Width of each LSTM.")
    use_global: bool = Field(
        default=False, description="Add the branch that reads all tokens so far."
    )
    embedding: int = Field(default=8, ge=1, description="Size of a token in that branch.")
    unit_noise: float = Field(default=0, ge=0, description="Unknown units are drawn from ± this.")


class GradientSettings(Settings):
    enabled: bool = Field(
        default=True, description="Without it, sampling follows the priors alone."
    )
    learning_rate: float = Field(default=0.02, gt=0)
    top_share: float = Field(
        default=0.05, gt=0, le=1, description="ε: the share of a batch learned from."
    )
    entropy_weight: float = Field(default=0.07, ge=0)
    entropy_decay: float = Field(
        default=1.0, gt=0, le=1, description="Its factor for each later token."
    )
    by_rank: bool = Field(
        default=True, description="Advantages from the rewards' ranks, not their sizes."
    )
    rehearsed: int = Field(
        default=20, ge=0, description="Best earlier formulas that join each step."
    )
    steps: int = Field(default=2, ge=1, description="Gradient steps an epoch.")


class SacSettings(Settings):
    enabled: bool = Field(
        default=True, description="Hand the policy to SAC when the search stagnates."
    )
    patience: int = Field(
        default=4, ge=1, description="Epochs without a gain that count as stagnation."
    )
    hidden: int = Field(default=64, ge=1, description="Width of the critics.")
    batch_size: int = Field(default=256, ge=1)
    capacity: int = Field(default=2000, ge=256, description="Steps in the replay buffer.")
    actor_learning_rate: float = Field(default=0.01, gt=0, description="Also that of α.")
    critic_learning_rate: float = Field(default=3e-3, gt=0)
    discount: float = Field(default=0.99, gt=0, le=1)
    tau: float = Field(default=0.05, gt=0, le=1, description="Polyak rate of the target critics.")
    alpha: float = Field(default=0.05, gt=0, description="The starting temperature.")
    entropy_share: float = Field(
        default=0.5, ge=0, le=1, description="Target, over ln(allowed tokens)."
    )
    priority_power: float = Field(
        default=0.6, ge=0, description="P is proportional to rank**-this."
    )
    importance_power: float = Field(
        default=0.5, ge=0, le=1, description="β of the importance weights."
    )
    warm_up: int | None = Field(
        default=6,
        ge=0,
        description="Critic steps at the switch; with none they train from the start.",
    )
    refresh_all: bool = Field(
        default=False, description="Renew every priority, not just those sampled."
    )


class SrllmSettings(Settings):
    batch_size: int = Field(default=500, ge=1, description="Formulas in an epoch.")
    epochs: int = Field(default=60, ge=1, description="Most epochs in an evolution.")
    patience: int | None = Field(
        default=7, ge=1, description="Epochs without a gain that end it early."
    )
    stop_reward: float | None = Field(default=None, description="Stop one epoch after this reward.")
    max_length: int | None = Field(
        default=None, ge=1, le=127, description="L; by default 20 + 5 an input."
    )
    operators: tuple[str, ...] | None = Field(
        default=None, description="Used if the problem names none."
    )
    expanded_lengths: bool = Field(
        default=False, description="A composite counts as all of its tokens."
    )
    coefficients: bool = Field(default=True, description="Fit a factor for each term and argument.")
    free_constants: int = Field(
        default=0, ge=0, le=16, description="Constant tokens that start at 1."
    )
    complete_units: bool = Field(
        default=True, description="The leaf 1 takes whatever unit a slot needs."
    )
    derived_leaves: bool = Field(
        default=True, description="Dimensionless groups and power laws as leaves."
    )
    promoted: int = Field(
        default=4, ge=0, description="Parts of the best formulas that become leaves."
    )
    narrows: bool = Field(
        default=True, description="Some evolutions have no functions, or fewer tokens."
    )
    visit_bonus: float = Field(
        default=1, ge=0, description="c in sqrt(c ln(epoch + 1)/(visits + 1))."
    )
    repeat_penalty: float = Field(
        default=6, ge=0, description="Off the logit that would end a repeat."
    )
    look_ahead: bool = Field(
        default=True, description="Sample the next batch while this one is fitted."
    )
    priors: PriorSettings = Field(default_factory=PriorSettings)
    policy: PolicySettings = Field(default_factory=PolicySettings)
    gradient: GradientSettings = Field(default_factory=GradientSettings)
    sac: SacSettings = Field(default_factory=SacSettings)
