"""A study from start to finish."""

import pandas as pd

from policysim.scenarios.catalogue.outcome import judge
from policysim.scenarios.study.cases import Study
from policysim.scenarios.study.evidence import gather
from policysim.scenarios.study.findings import COLUMNS, Findings, Tables
from policysim.scenarios.study.folder import WorkStore, publish
from policysim.scenarios.study.judgement import Judgement
from policysim.scenarios.study.record import run_record
from policysim.scenarios.study.runner import simulate
from policysim.scenarios.study.stored_policies import packed
from policysim.scenarios.study.workers import Progress, Workers
from policysim.sim.errors import RunError


def conduct(
    study: Study, store: WorkStore | None, worker_count: int | None, block_size: int | None, progress: Progress | None
) -> Findings:
    """With a store, finished tasks are kept there as they come, and the results are written at the end."""
    with Workers(worker_count, store, progress) as workers:
        try:
            contenders, columns, by_product, replications = simulate(study, workers, block_size)
            outcomes = [
                judge(case, listed, found, own, workers)
                if any(stage.products for stage in case.stages.values())
                else (Judgement(case.case, case.limits, found, case.vital_limits), None)
                for case, listed, found, own in zip(study.cases, contenders, columns, by_product, strict=True)
            ]
        except RunError as error:
            if store and store.work.exists():
                error.add_note(f"Finished work is kept in {store.folder}. Run the same command again to resume.")
            raise
        judged = [judgement for judgement, _ in outcomes]
        rows = [judgement.rows() for judgement in judged]
        tables = {
            name: pd.DataFrame([row for case in rows for row in case[name]], columns=headings)
            for name, headings in COLUMNS.items()
        }
        if products := [table for _, table in outcomes if table is not None]:
            tables["products"] = pd.concat(products, ignore_index=True)

        record = run_record(study, judged, contenders)

        def gather_evidence() -> Tables:
            with workers:
                return gather(study.cases, contenders, judged, workers, record["conclusions"])

        findings = Findings(record, tables, replications, gather_evidence, lambda: packed(contenders))
        if store:
            publish(findings, store)
    return findings
