"""Products with their own margins and priors, from a file."""

import numpy as np
import pandas as pd

from policysim.scenarios.data.numbers import bad_cell, read_numbers, refuse_blanks
from policysim.scenarios.data.tables import TOTALS, Cells, column_for, read_table, rows_where
from policysim.scenarios.season.codes import code_column
from policysim.scenarios.study.wording import listed
from policysim.sim.errors import InputError
from policysim.sim.season.model import Catalogue
from policysim.sim.season.parameters import MARGINS, MAX_PRODUCTS, MEANS, CatalogueFile, Prior, most_variance

USUAL_NAMES = {
    "margin": r"(unit |gross )?margin( per unit)?",
    "mean": r"(prior )?mean( sales)?|expected sales|forecast",
    "variance": r"(prior )?var(iance)?",
}
OTHER_WAYS = {
    "shape": r"(prior )?shape",
    "rate": r"(prior )?rate",
    "deviation": r"(prior )?(sd|std|standard deviation)",
}
CURRENCY_SIGNS = "[$€£¥]"


def read_catalogue(
    content: bytes, source: CatalogueFile, margin: float | None, prior: Prior | None
) -> tuple[Catalogue, list[str]]:
    """With notes. The season's own margin and prior fill whatever the file leaves out."""
    named = [*filter(None, (source.product, source.margin, source.mean, source.variance)), *source.where]
    cells = read_table(content, source.file, named, source.sheet, source.encoding)
    headings = {
        key: column_for(cells, key, getattr(source, key, None), names)
        for key, names in (USUAL_NAMES | OTHER_WAYS).items()
    }
    product = code_column(cells, source.product, [*headings.values(), *source.where])
    used, notes = [heading for heading in headings.values() if heading], list[str]()
    rows = _product_rows(rows_where(cells.columns, source.where), product, used, notes)
    if unused := [repr(name) for name in cells.headings if name not in (product, *used, *source.where)]:
        notes.append(f"In the catalogue, {listed('column', unused)} played no part.")

    given = {key: _numbers(rows[heading], source, cells) for key, heading in headings.items() if heading}
    if (is_blank := pd.DataFrame(given).isna().all(axis=1)).any():
        raise bad_cell(rows[product], is_blank, "has no figures. Fill one in, or remove the row.")
    _restate(given, rows, headings)
    margins = _filled(given, "margin", margin, "season.margin", rows.index, notes)
    means = _filled(given, "mean", prior and prior.mean, "season.prior", rows.index, notes)
    # The same uncertainty in proportion, since one variance cannot suit both slow and fast sellers.
    usual_variance = prior and prior.variance * (means / prior.mean) ** 2
    variances = _filled(given, "variance", usual_variance, "season.prior", rows.index, notes)
    for key, values, least, most in (
        ("margin", margins, *MARGINS),
        ("mean", means, *MEANS),
        ("variance", variances, 0, most_variance(means)),
    ):
        for wrong, problem in ((values < least, "is too low"), (values > most, "is above the limit")):
            if wrong.any():
                mend = "Remove a product that cannot earn anything" if least and "low" in problem else "Correct it"
                raise bad_cell(
                    rows[product], wrong, f"has a {key} of {values[wrong].iloc[0]:g}, which {problem}. {mend}."
                )
    return Catalogue.of(rows[product].tolist(), *(x.to_numpy() for x in (margins, means, variances))), notes


def _product_rows(rows: pd.DataFrame, product: str, figures: list[str], notes: list[str]) -> pd.DataFrame:
    if (totals := rows[product].str.fullmatch(TOTALS, case=False)).any():
        notes.append(f"Totals ({listed('row', rows.index[totals])}) were left out of the catalogue.")
    rows = rows[~totals]
    if rows.empty:
        raise InputError("there are no products under the header.")
    if len(rows) > MAX_PRODUCTS:
        raise InputError(f"it lists {len(rows):,} products, and the limit is {MAX_PRODUCTS:,}.")
    refuse_blanks(rows[product])
    if (repeated := rows[product].duplicated()).any():
        raise bad_cell(rows[product], repeated, "is listed twice. Keep one row a product, or choose with `where`.")
    return rows


def _numbers(column: pd.Series, source: CatalogueFile, cells: Cells) -> pd.Series:
    return read_numbers(column.str.replace(CURRENCY_SIGNS, "", regex=True).str.strip(), source.decimal, cells.separator)


def _restate(given: dict[str, pd.Series], rows: pd.DataFrame, headings: dict[str, str | None]) -> None:
    """As a mean and a variance."""
    by_shape = {"shape", "rate"} <= given.keys() and not given.keys() & {"mean", "variance"}
    by_deviation = "deviation" in given and "variance" not in given
    for key in ["shape", "rate"] * by_shape + ["deviation"] * by_deviation:
        if (wrong := given[key] < 0 if key == "deviation" else ~(given[key] > 0)).any():
            raise bad_cell(rows[headings[key]], wrong, "must be above 0.")
    if by_shape:
        given["mean"], given["variance"] = given["shape"] / given["rate"], given["shape"] / given["rate"] ** 2
    elif by_deviation:
        given["variance"] = given["deviation"] ** 2


def _filled(
    given: dict[str, pd.Series], key: str, usual: pd.Series | float | None, home: str, rows: pd.Index, notes: list[str]
) -> pd.Series:
    values = given.get(key, pd.Series(np.nan, rows))
    blank = rows[values.isna()]
    if len(blank) and usual is None:
        if key in given:
            raise InputError(f"row {blank[0]} has no {key}. Fill it in, or set {home} for such rows.")
        raise InputError(f"there is no column {key!r}. Name yours with season.products.{key}, or set {home}.")
    if len(blank) and key in given:
        notes.append(f"The catalogue has no {key} in {listed('row', blank)}, so {home} was used.")
    return values.fillna(usual) if len(blank) else values
