# %% [markdown]
# # From a pin to a first model of your own
# After `make demo`, run it cell by cell or as `python examples/explore_release.py insert@1`.

# %% Open a release. The same pin gives the same rows next year.
import os
import sys
from pathlib import Path

import duckdb
import torch
from torch.utils.data import DataLoader

import regrasp

# isort: split
# After regrasp, which turns MLflow's telemetry off.
from mlflow import MlflowClient

data = regrasp.dataset(sys.argv[1] if "@" in sys.argv[-1] else "insert@1")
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

# %% Log it beside regrasp's own models, to compare them in `regrasp ui`.
home = Path(os.environ.get("REGRASP_HOME", ".regrasp")).absolute()
(home / "mlflow").mkdir(exist_ok=True)
store = os.environ.get("MLFLOW_TRACKING_URI", f"sqlite:///{home}/mlflow/mlflow.db")
client, name = MlflowClient(store), data.name.partition("@")[0]
known = client.get_experiment_by_name(name)
folder = (home / "mlflow/artifacts" / name).as_uri()
experiment = known.experiment_id if known else client.create_experiment(name, folder)
run = client.create_run(experiment, run_name="my model", tags={"digest": data.digest}).info
client.log_metric(run.run_id, "loss", loss.item())
client.set_terminated(run.run_id)
