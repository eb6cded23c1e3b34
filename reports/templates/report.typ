#let content = json(bytes(sys.inputs.document))
#let (ink, soft, rule, tint) = (rgb("#1c2329"), rgb("#56616b"), rgb("#d9dee3"), rgb("#eaf3f9"))
#let note(body) = text(size: 7.5pt, fill: soft, body)
// Long unbroken names may wrap, rather than run into the next column.
#let wrappable(body) = body.replace(regex("[^\\s]{18,}"), found => found.text.clusters().join("\u{200b}"))

#set document(date: none, title: content.title)
#set text(font: "DejaVu Sans", size: 8.5pt, fill: ink, lang: "en")
#set par(leading: 0.6em, spacing: 1em)
#set page(
  paper: "a4",
  margin: (x: 17mm, top: 16mm, bottom: 19mm),
  footer: context note(grid(columns: (1fr, auto), gutter: 1em, content.title, counter(page).display("1 of 1", both: true))),
)
#show heading: set text(size: 12pt)
#show heading: set block(above: 1.6em, below: 0.8em)

#let verdict(it) = {
  let (edge, fill) = (
    switch: (rgb("#0072b2"), tint),
    keep: (rgb("#555555"), rgb("#f3f4f6")),
    "none": (rgb("#d55e00"), rgb("#fcf0e7")),
  ).at(it.action)
  block(width: 100%, fill: fill, stroke: (left: 3.5pt + edge), inset: (x: 11pt, y: 10pt), {
    par(text(size: 11pt, weight: "bold", it.sentence))
    for remark in it.remarks { par(remark) }
  })
}

#let tiles(it) = grid(
  columns: it.tiles.map(_ => 1fr),
  gutter: 6pt,
  inset: 7pt,
  stroke: 0.5pt + rule,
  ..it.tiles.map(tile => stack(
    spacing: 6pt,
    tile.label,
    text(size: if tile.value.clusters().len() > (if it.tiles.len() > 4 { 8 } else { 11 }) { 11pt } else { 15pt }, weight: "bold", tile.value),
    note(tile.detail),
  )),
)

#let results(it) = block(breakable: it.rows.len() > 14, text(size: 8pt, layout(page => {
  let padded(extra) = table(
    columns: it.headings.len(),
    align: (x, y) => (if it.alignment.at(x) == "l" { left } else { right }) + (if y == 0 { bottom } else { top }),
    inset: (x, _) => (y: 4.5pt, right: 5pt, left: 5pt + if x > 0 { extra } else { 0pt }),
    stroke: (_, y) => (bottom: if y == 0 { 0.7pt + ink } else { 0.5pt + rule }),
    fill: (_, y) => if y - 1 == it.marked { tint },
    table.header(..it.headings.map(heading => strong(wrappable(heading)))),
    ..it.rows.enumerate().map(((index, row)) => row.enumerate().map(((x, cell)) => {
      let body = if it.alignment.at(x) == "l" { wrappable(cell) } else { cell }
      if index == it.marked { strong(body) } else { body }
    })).flatten(),
  )
  // Share any spare width between the columns.
  padded(calc.max(page.width - measure(padded(0pt)).width - 0.1pt, 0pt) / (it.headings.len() - 1))
})))

#let charts(it) = for pair in it.charts.chunks(2) {
  block(breakable: false, above: 1.4em, below: 1.4em, grid(
    columns: (1fr, 1fr),
    gutter: 14pt,
    ..pair.map(chart => stack(
      spacing: 4pt,
      strong(chart.title),
      image(bytes(chart.svg), format: "svg", width: 100%, alt: chart.title + ". " + chart.caption),
      note(chart.caption),
    )),
  ))
}

#let facts(it) = grid(
  columns: (if it.pairs.any(pair => pair.first().len() > 24) { 28% } else { auto }, 1fr),
  column-gutter: 12pt,
  row-gutter: 6pt,
  ..it.pairs.map(((label, body)) => (strong(wrappable(label)), body)).flatten(),
)

#let blocks = (
  verdict: verdict,
  tiles: tiles,
  table: results,
  charts: charts,
  facts: facts,
  replay: it => note[The HTML report replays these robots on the floor plan.],
  points: it => block(stroke: (left: 2pt + rgb("#e69f00")), inset: (left: 8pt, y: 2pt), strong(it.title) + list(..it.items)),
  text: it => block(sticky: true, it.text),
  note: it => block(above: 0.7em, note(it.text)),
  code: it => block(sticky: true, width: 100%, fill: rgb("#f3f4f6"), inset: 7pt, text(font: "DejaVu Sans Mono", size: 8pt, it.text)),
)

#block(below: 0.9em, text(size: 19pt, weight: "bold", content.title))
#text(fill: soft, content.subtitle)

#for section in content.sections {
  if section.new_page { pagebreak(weak: true) }
  if section.title != "" { heading(section.title) }
  for it in section.blocks { blocks.at(it.kind)(it) }
}
