"""Partition of a batch of crystals into consecutive shards that can be labelled in parallel."""

from itertools import pairwise

from pydantic import Field

from aiida_topoml.errors import require
from aiida_topoml.settings import settings_class


@settings_class("shards")
class ShardSettings:
    """The number of jobs that label a data set. It does not affect the result."""

    count: int = Field(1, ge=1, le=1000, description="Label the data set in this many parallel jobs.")
    max_running: int = Field(4, ge=1, description="Largest number of shard jobs that run at the same time.")

    def get_row_slices(self, crystal_count: int) -> dict[str, slice]:
        """Map each shard name to its slice of rows. The names sort in row order.

        :param crystal_count: Number of crystals in the batch.
        """
        require(
            self.count <= crystal_count,
            f"{crystal_count} crystals cannot fill {self.count} shards: use fewer.",
        )
        bounds = (crystal_count * index // self.count for index in range(self.count + 1))
        return {f"shard_{index:03}": slice(*ends) for index, ends in enumerate(pairwise(bounds))}
