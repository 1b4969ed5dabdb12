"""The picture of a planned agent's tasks, measured as Chromium draws it."""

import json
import random
from itertools import combinations

from playwright.sync_api import expect

from shared.config.task_graph import waves
from tests.browser.console.conftest import NARROW
from tests.support.brain import plan, task

# Each task's box, and each arrow as points two pixels apart, without its head.
MEASURE = """async (graphs) => {
  const { taskGraph } = await import("/console/pages/runs/tasks.js");
  return JSON.stringify(graphs.map((tasks) => {
    const graph = taskGraph();
    document.querySelector(".page").replaceChildren(graph.element);
    graph.show(tasks);
    const origin = graph.element.querySelector("svg").getBoundingClientRect();
    const boxes = [...graph.element.querySelectorAll(".task")].map((button) =>
      [button.title, button.getBoundingClientRect()]);
    const arrows = [...graph.element.querySelectorAll("path")].map((path) => {
      path.setAttribute("d", path.getAttribute("d").split("m")[0]);
      const length = path.getTotalLength();
      return Array.from({ length: Math.ceil(length / 2) + 1 }, (_, n) => {
        const { x, y } = path.getPointAtLength(n * 2);
        return [origin.x + x, origin.y + y];
      });
    });
    return { boxes: Object.fromEntries(boxes), arrows };
  }));
}"""
LONGEST_CROSSING = 3  # In squares of three pixels. More is a stretch that two arrows share.


def graphs():
    chance = random.Random(17)
    yield {"a": [], "b": ["a"], "c": ["a", "b"]}
    yield {"alone": []}
    yield {f"t{n}": [f"t{m}" for m in range(n)] for n in range(7)}
    yield {f"t{n}": [] for n in range(19)} | {"last": [f"t{n}" for n in range(19)]}
    for _ in range(12):
        names = [f"t{n}" for n in range(chance.randint(3, 14))]
        needs = [
            (name, chance.sample(names[:n], min(n, chance.randint(0, 3))))
            for n, name in enumerate(names)
        ]
        yield dict(chance.sample(needs, len(needs)))


def tasks_of(graph):
    depths = waves(graph)
    return [
        {"id": name, "depends_on": needs, "wave": depths[name], "status": "completed"}
        for name, needs in graph.items()
    ]


def touched(boxes, point, margin):
    x, y = point
    return [
        name
        for name, box in boxes.items()
        if box["left"] - margin < x < box["right"] + margin
        and box["top"] - margin < y < box["bottom"] + margin
    ]


def test_every_dependency_has_its_own_arrow_in_the_open_on_a_phone(cortex, visit):
    page = visit(cortex, "#/runs", viewport=NARROW)
    expect(page.get_by_role("heading", name="Runs")).to_be_visible()

    pictures = json.loads(page.evaluate(MEASURE, [tasks_of(graph) for graph in graphs()]))

    for graph, picture in zip(graphs(), pictures, strict=True):
        boxes, arrows = picture["boxes"], picture["arrows"]
        joined = [(*touched(boxes, line[0], 3), *touched(boxes, line[-1], 3)) for line in arrows]
        assert sorted(joined) == sorted((need, name) for name in graph for need in graph[name])
        assert not any(touched(boxes, point, 2) for line in arrows for point in line[4:-4]), graph
        squares = [{(x // 3, y // 3) for x, y in line} for line in arrows]
        for (one, ours), (other, theirs) in combinations(zip(joined, squares, strict=True), 2):
            # Two arrows cross at most twice.
            assert one[0] == other[0] or len(ours & theirs) <= 2 * LONGEST_CROSSING, (one, other)
        assert all(x > 0 for line in arrows for x, _ in line)
        assert max(box["right"] for box in boxes.values()) < NARROW["width"]


def test_the_chosen_task_is_in_the_address_and_its_arrows_stand_out(tenant, brain, visit):
    brain.answers |= {"plan": plan(task("a"), task("b", "a"), task("c", "a", "b")), "b": "Bees."}
    asked = {"input": "Write a page.", "entity": "Ada"}
    run = tenant.finished(tenant.http.post("/v1/runs", json=asked).json()["id"])
    page = visit(tenant, f"#/runs/{run['id']}", tenant.secret)
    graph = page.get_by_role("group", name="Task graph")

    graph.get_by_role("button", name="b completed").press("Enter")
    page.reload()

    expect(page.locator(".task-details")).to_contain_text("After ado:bBees.")
    expect(graph.locator("path:not(.faint)")).to_have_count(2)
    page.go_back()
    expect(graph.locator("path:not(.faint)")).to_have_count(3)
