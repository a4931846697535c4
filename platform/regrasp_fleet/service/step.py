"""Write the page of the models in service, whenever a clip or a verdict arrives."""

from regrasp.engine.data import Page
from regrasp.engine.step import DatasetStep
from regrasp.engine.task import DatasetTask
from regrasp.ingest.journal.step import JOURNALS
from regrasp.label.service.incidents import judge_incidents
from regrasp.label.service.sessions import sessions_of
from regrasp.label.steps import LABELS_IN_FORCE
from regrasp.report.step import PROFILE_NAME
from regrasp.storage import stored
from regrasp.storage.tables import EPISODES

SERVICE_PAGE = Page("service page", "service.html")


def _write_page(task: DatasetTask[None]) -> None:
    from regrasp_fleet.service.comparison import compare_service
    from regrasp_fleet.service.page import render_service

    sessions = sessions_of(task.records(JOURNALS))
    incidents = judge_incidents(sessions, task.rows(EPISODES), task.get(LABELS_IN_FORCE))
    page = render_service(task.get(PROFILE_NAME), compare_service(sessions, incidents))
    stored.write_whole(task.page(SERVICE_PAGE), page.encode())


COMPARE_SERVICE = DatasetStep(
    "service",
    version=1,
    description="Each model's alarms, misses, takeovers and recoveries for each hour of service.",
    reads=(JOURNALS, EPISODES, LABELS_IN_FORCE, PROFILE_NAME),
    writes=(SERVICE_PAGE,),
    work=_write_page,
)
