"""What every section of a profile has in common."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Settings that are frozen, refuse unknown keys, and are documented by their docstrings."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
