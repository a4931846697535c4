"""Where `regrasp ui` serves each page, so that assets can link to them."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from regrasp.storage import stored
from regrasp.storage.home import Home

HOST = "127.0.0.1"
DEFAULT_PORT = 3000


@dataclass(frozen=True)
class Links:
    """Dagster is on a port, MLflow on the next, and reports and manifests on the one after."""

    home: Home
    dagster_port: int

    @classmethod
    def of(cls, home: Home) -> "Links":
        """With the port that this home's UI last used."""
        path = home.path / "ui.json"
        return cls(home, stored.load(path, int) if path.exists() else DEFAULT_PORT)

    def remember(self) -> None:
        stored.save(self.home.path / "ui.json", self.dagster_port)

    @property
    def mlflow_port(self) -> int:
        return self.dagster_port + 1

    @property
    def files_port(self) -> int:
        return self.dagster_port + 2

    @property
    def dagster(self) -> str:
        return f"http://{HOST}:{self.dagster_port}"

    @property
    def serves_mlflow(self) -> bool:
        """False where the registry is a server already."""
        return not self.home.tracking_uri.startswith("http")

    @property
    def mlflow(self) -> str:
        return f"http://{HOST}:{self.mlflow_port}" if self.serves_mlflow else self.home.tracking_uri

    def file(self, path: Path) -> str:
        """The address of a report or manifest."""
        below_profiles = path.relative_to(self.home.path / "profiles")
        return f"http://{HOST}:{self.files_port}/{quote(below_profiles.as_posix())}"
