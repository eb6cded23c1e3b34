"use strict";
for (const root of document.querySelectorAll(".replay")) {
  const data = JSON.parse(root.querySelector("script").textContent);
  const [canvas, button, slider, clock, tally] = ["canvas", "button", "input", "output", ".tally"].map((part) => root.querySelector(part));
  const [policy, speed] = root.querySelectorAll("select");
  const pen = canvas.getContext("2d");
  const floor = document.createElement("canvas");
  const [left, top, right, bottom] = data.box;
  let now = 0, scale = 1, pixel = 1, playing = false, lastFrame = 0;

  data.policies.forEach(({ name }, index) => policy.add(new Option(name, index, false, index === data.first)));
  slider.max = data.seconds;
  const counts = [...data.activities, ["Idle", "white"]].map(([label, colour]) => {
    const entry = tally.appendChild(document.createElement("span"));
    entry.appendChild(document.createElement("i")).style.background = colour;
    entry.append(label + " ");
    return entry.appendChild(document.createElement("b"));
  });
  const place = (x, y) => [(x - left) * scale, (y - top) * scale];

  function drawFloor() {
    pixel = window.devicePixelRatio || 1;
    scale = pixel * Math.min(root.clientWidth / (right - left), 520 / (bottom - top));
    floor.width = canvas.width = Math.max((right - left) * scale, 1);
    floor.height = canvas.height = Math.max((bottom - top) * scale, 1);
    canvas.style.width = canvas.width / pixel + "px";
    const brush = floor.getContext("2d");
    brush.fillStyle = "#d3d8dd";
    brush.fillRect(0, 0, floor.width, floor.height);
    Object.assign(brush, { strokeStyle: "white", lineCap: "square", lineWidth: Math.min(data.lane * scale + 0.5, 18 * pixel) });
    for (let at = 0; at < data.links.length; at += 4) {
      brush.moveTo(...place(data.links[at], data.links[at + 1]));
      brush.lineTo(...place(data.links[at + 2], data.links[at + 3]));
    }
    brush.stroke();
    brush.font = 12 * pixel + "px system-ui, sans-serif";
    for (const [kind, name, ...point] of data.marks) {
      const [x, y] = place(...point), half = (kind === "charger" ? 9 : 6) * pixel;
      brush.fillStyle = { charger: "#009E73", parking: "#8b959e" }[kind] || "black";
      if (kind === "place") brush.fillText(name, x + 10 * pixel, y - 10 * pixel);
      else brush.fillRect(x - half, y - half, 2 * half, 2 * half);
    }
    draw();
  }

  function draw() {
    pen.drawImage(floor, 0, 0);
    const radius = Math.min(Math.max(0.48 * data.lane * scale, 3 * pixel), 10 * pixel);
    const busy = data.activities.map(() => 0);
    Object.assign(pen, { font: radius * 1.3 + "px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
    for (const [robot, activity, onFloor, start, end, x, y, toX, toY] of data.policies[policy.value].moves) {
      if (now < start || now >= end) continue;
      busy[activity] += 1;
      if (!onFloor) continue;
      const share = (now - start) / (end - start), point = place(x + share * (toX - x), y + share * (toY - y));
      pen.beginPath();
      pen.arc(...point, radius, 0, 2 * Math.PI);
      pen.fillStyle = data.activities[activity][1];
      pen.fill();
      pen.stroke();
      pen.fillStyle = activity ? "white" : "black";
      if (radius >= 6 * pixel) pen.fillText(robot + 1, ...point);
    }
    [...busy, busy.reduce((idle, count) => idle - count, data.robots)].forEach((count, index) => (counts[index].textContent = count));
    clock.value = new Date(1000 * (data.start + now)).toISOString().slice(11, 19);
    slider.value = now;
  }

  function advance(time) {
    if (!playing) return;
    now = Math.min(now + (Math.max(time - lastFrame, 0) / 1000) * speed.value, data.seconds);
    lastFrame = time;
    draw();
    if (now < data.seconds) requestAnimationFrame(advance);
    else play(false);
  }

  function play(wanted) {
    playing = wanted;
    button.textContent = playing ? "Pause" : "Play";
    if (playing && now >= data.seconds) now = 0;
    lastFrame = performance.now();
    requestAnimationFrame(advance);
  }

  button.onclick = () => play(!playing);
  slider.oninput = () => { now = Number(slider.value); draw(); };
  policy.onchange = draw;
  window.addEventListener("resize", drawFloor);
  drawFloor();
}
