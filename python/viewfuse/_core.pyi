def instruction_sets() -> list[str]: ...
def evidential_loss(
    batch: tuple,
    target: int,
    ignore_index: int,
    loss: int,
    consistency: int,
    average_opinions: bool,
    weights: tuple,
    upstream: tuple,
    rows: int,
    gradient: int,
    weight_gradient: int,
) -> tuple[float, int]: ...
def evidential_opinion(batch: tuple, fields: list[int], gradient: int) -> None: ...
