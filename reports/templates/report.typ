#let content = json(bytes(sys.inputs.document))
#let (ink, soft, rule, tint) = (rgb("#1c2329"), rgb("#56616b"), rgb("#d9dee3"), rgb("#eaf3f9"))
#let note(body) = text(size: 7.5pt, fill: soft, body)
// Long unbroken names may wrap, rather than run into the next column.
#let wrappable(body, least: 18) = body.replace(regex("[^\\s]{" + str(least) + ",}"), found => found.text.clusters().join("\u{200b}"))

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
    par(text(size: 11pt, weight: "bold", wrappable(it.sentence, least: 40)))
    for remark in it.remarks { par(remark) }
  })
}

// Labels, values and details each have a row, so that they line up when one wraps.
#let tiles(it) = layout(page => {
  let room = (page.width + 6pt) / it.tiles.len() - 18.5pt
  let widest = calc.max(..it.tiles.map(tile => measure(text(size: 15pt, weight: "bold", tile.value)).width))
  let size = 15pt * calc.clamp(room / widest, 0.6, 1)
  block(breakable: false, grid(
    columns: it.tiles.map(_ => 1fr),
    column-gutter: 6pt,
    inset: (_, y) => (x: 6pt, top: if y == 0 { 7pt } else { 0pt }, bottom: 6.5pt),
    stroke: (_, y) => (x: 0.5pt + rule, top: if y == 0 { 0.5pt + rule }, bottom: if y == 2 { 0.5pt + rule }),
    ..it.tiles.map(tile => tile.label),
    ..it.tiles.map(tile => text(size: size, weight: "bold", tile.value)),
    ..it.tiles.map(tile => note(tile.detail)),
  ))
})

#let cell(it, x, y) = {
  let body = it.rows.at(y).at(x)
  body = if it.alignment.at(x) == "l" { wrappable(body) } else {
    show regex("\\(.+\\)$"): set text(size: 7pt, fill: soft)
    body
  }
  if y == it.marked { strong(body) } else { body }
}

// The columns' widths and the gap to add between them. Headings wrap before cells do.
#let spread(it, room) = {
  let across = range(it.headings.len())
  let width(parts) = measure(stack(..parts)).width + 10.1pt
  let cells = across.map(x => width(range(it.rows.len()).map(y => cell(it, x, y))))
  let widths(pieces) = across.map(x => calc.max(cells.at(x), width(pieces(it.headings.at(x)).map(strong))))
  let (whole, least) = (widths(heading => (heading,)), widths(heading => heading.split(" ")))
  if least.sum() > room { return (it.headings.len(), 0pt) }
  if whole.sum() > room {
    let share = (room - least.sum()) / (whole.sum() - least.sum())
    let halved = across.map(x => calc.max(least.at(x), calc.min(whole.at(x), 0.5 * whole.at(x) + 20pt)))
    whole = if halved.sum() <= room { halved } else { across.map(x => least.at(x) + share * (whole.at(x) - least.at(x))) }
  }
  let gap = (room - whole.sum()) / calc.max(it.headings.len() - 1, 1)
  (across.map(x => whole.at(x) + if x > 0 { gap } else { 0pt }), gap)
}

#let results(it) = text(size: 8pt, layout(page => {
  let (columns, gap) = spread(it, page.width)
  table(
    columns: columns,
    align: (x, y) => (if it.alignment.at(x) == "l" { left } else { right }) + (if y == 0 { bottom } else { top }),
    inset: (x, _) => (y: 4.5pt, right: 5pt, left: 5pt + if x > 0 and it.alignment.at(x) == "l" { gap } else { 0pt }),
    stroke: (_, y) => (bottom: if y == 0 { 0.7pt + ink } else { 0.5pt + rule }),
    fill: (_, y) => if y - 1 == it.marked { tint },
    table.header(..it.headings.map(heading => strong(wrappable(heading)))),
    ..range(it.rows.len()).map(y => range(it.headings.len()).map(x => cell(it, x, y))).flatten(),
  )
}))

// A chart without a neighbour has its caption beside it.
#let charts(it) = for pair in it.charts.chunks(2) {
  let pictures = pair.map(chart => image(bytes(chart.svg), format: "svg", width: 100%, alt: chart.title + ". " + chart.caption))
  let captions = pair.map(chart => note(chart.caption))
  block(breakable: false, above: 1.6em, below: 1.4em, grid(
    columns: (1fr, 1fr),
    column-gutter: 14pt,
    row-gutter: 4pt,
    ..pair.map(chart => grid.cell(colspan: 3 - pair.len(), strong(chart.title))),
    ..pictures,
    ..if pair.len() == 2 { captions } else { (grid.cell(align: horizon, captions.first()),) },
  ))
}

#let facts(it) = block(breakable: it.pairs.len() > 8, above: 1.3em, below: 1.3em, grid(
  columns: (if it.pairs.any(pair => pair.first().len() > 24) { 28% } else { auto }, 1fr),
  column-gutter: 12pt,
  row-gutter: 7.5pt,
  ..it.pairs.map(((label, body)) => (strong(wrappable(label)), body)).flatten(),
))

#let blocks = (
  verdict: verdict,
  tiles: tiles,
  charts: charts,
  facts: facts,
  replay: it => note[The HTML report replays these robots on the floor plan.],
  points: it => block(above: 1.3em, stroke: (left: 2pt + rgb("#e69f00")), inset: (left: 8pt, y: 2pt), strong(it.title) + list(..it.items)),
  text: it => block(sticky: true, above: 1.2em, it.text),
  note: it => block(above: 0.7em, note(it.text)),
  code: it => block(sticky: true, width: 100%, fill: rgb("#f3f4f6"), inset: 7pt, text(font: "DejaVu Sans Mono", size: 8pt, it.text)),
)

#block(below: 0.9em, text(size: 19pt, weight: "bold", content.title))
#text(fill: soft, content.subtitle)

#let mark(name) = [#metadata(none)#label(name)]
#let page-of(name) = locate(label(name)).page()

#for (number, section) in content.sections.enumerate() {
  if section.new_page { pagebreak(weak: true) }
  let (start, end) = ("start" + str(number), "end" + str(number))
  if section.own_page { mark(start) }
  if section.title != "" { heading(section.title) }
  for (at, it) in section.blocks.enumerate() {
    if it.kind == "table" {
      // A table keeps its note, or its policies' descriptions, on the same page.
      let next = section.blocks.at(at + 1, default: (kind: none)).kind
      let is_long = it.rows.len() > 14
      block(breakable: is_long, sticky: not is_long and next in ("note", "facts"), results(it))
    } else { blocks.at(it.kind)(it) }
  }
  if section.own_page {
    block(above: 0pt, below: 0pt, mark(end))  // outside a block, it would move on with the break
    context if page-of(start) == page-of(end) { pagebreak(weak: true) }
  }
}
