"""A study from start to finish."""

import pandas as pd

from policysim.scenarios.study.cases import Study
from policysim.scenarios.study.evidence import gather
from policysim.scenarios.study.findings import COLUMNS, Findings, Tables
from policysim.scenarios.study.folder import WorkStore, publish
from policysim.scenarios.study.judgement import Judgement
from policysim.scenarios.study.record import run_record
from policysim.scenarios.study.runner import simulate
from policysim.scenarios.study.workers import Progress, Workers
from policysim.sim.errors import RunError


def conduct(
    study: Study, store: WorkStore | None, worker_count: int | None, block_size: int | None, progress: Progress | None
) -> Findings:
    """With a store, finished tasks are kept there as they come, and the results are written at the end."""
    with Workers(worker_count, store, progress) as workers:
        try:
            contenders, columns, replications = simulate(study, workers, block_size)
        except RunError as error:
            if store and store.work.exists():
                error.add_note(f"Finished work is kept in {store.folder}. Run the same command again to resume.")
            raise
        judged = [
            Judgement(case.case, case.limits, found, case.vital_limits)
            for case, found in zip(study.cases, columns, strict=True)
        ]
        rows = [judgement.rows() for judgement in judged]
        tables = {
            name: pd.DataFrame([row for case in rows for row in case[name]], columns=headings)
            for name, headings in COLUMNS.items()
        }

        record = run_record(study, judged, contenders)

        def gather_evidence() -> Tables:
            with workers:
                return gather(study.cases, contenders, judged, workers, record["conclusions"])

        findings = Findings(record, tables, replications, gather_evidence)
        if store:
            publish(findings, store)
    return findings
