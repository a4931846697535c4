# %% [markdown]
# # From a pin to a first model of your own
# After `make demo`, run it cell by cell or as `python examples/explore_release.py pick@1`.

# %% Open a release. The same pin gives the same rows next year.
import sys

import duckdb
import torch
from torch.utils.data import DataLoader

import regrasp

data = regrasp.dataset(sys.argv[1] if "@" in sys.argv[-1] else "pick@1")
print(data, data.digest)

# %% Its tables are Arrow, so DuckDB reads them by their Python names.
episodes, labels = data.episodes, data.labels
failures = duckdb.sql("""
    SELECT value AS cause, split, count(*) AS failures
    FROM labels JOIN episodes USING (episode_id)
    WHERE kind = 'failure' AND value != 'none'
    GROUP BY ALL ORDER BY ALL
""")
print(failures)

# %% Windows are a torch Dataset. Statistics come from the training split alone.
mean, std = (torch.tensor(data.statistics[name].to_numpy()).float() for name in ("mean", "std"))
windows = data.windows(seconds=0.5, split="train")
network = torch.nn.Linear(len(data.channels), 2)
optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
for batch in DataLoader(windows, batch_size=256, shuffle=True):
    unrest = ((batch.signals - mean) / std.clamp(min=1e-6)).nan_to_num().std(dim=1)
    loss = torch.nn.functional.cross_entropy(network(unrest), batch.failure)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
print(f"{len(windows)} windows, last loss {loss.item():.3f}")
