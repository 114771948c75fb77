"""What only a browser shows of the forms: errors in place, focus, selection and what is offered."""

import shutil
import uuid

import pytest
from playwright.sync_api import expect

from tests.rig.browsing import serious_violations
from tests.training import tiny_spec

pytestmark = pytest.mark.local


def test_a_refused_form_stays_as_it_was_typed_with_each_error_beside_its_field(page, stack, deck, tmp_path):
    (run,) = deck.wait(deck.submit(tiny_spec(steps=32)))
    page.goto(f"{stack.url}/snapshots/{deck.snapshots(run)[-1].id}")
    page.get_by_role("button", name="Record a dataset").click()
    typed = {"#dataset": "two words", "#recorded-episodes": "2", "#noise": "7", "#recorded-seed": "5"}
    for field, value in typed.items():
        page.fill(field, value)
    page.get_by_role("button", name="Record", exact=True).click()
    expect(page.locator("#noise + .error")).to_contain_text("less than or equal to 1")
    expect(page.locator("#dataset + .error")).to_contain_text("letters, digits")
    assert {field: page.input_value(field) for field in typed} == typed
    assert not serious_violations(page)

    page.fill("#dataset", dataset := f"d{uuid.uuid4().hex}")
    page.fill("#noise", "")
    page.get_by_role("button", name="Record", exact=True).dblclick()
    expect(page.locator("#outcomes")).to_contain_text("mean return")
    expect(page.locator("#outcomes tbody tr")).to_have_count(1)
    deck.record(deck.snapshots(run)[-1], dataset, 3, seed=5)
    expect(page.locator("#outcomes")).to_contain_text("had 2 of these episodes already")
    assert deck.datasets.get(dataset).episodes == 3

    for snapshot in deck.snapshots(run)[-1:] * 2:
        video = deck.record_video(snapshot, tmp_path / "video.webm", 1)
        expect(page.locator("#player video")).to_have_attribute("src", f"/api/v1/playbacks/{video.id}/video")
        page.locator("#video-step").dispatch_event("input")


def test_the_queue_goes_on_updating_around_a_priority_that_is_being_typed(page, stack, api):
    stack.drain("main")
    run_id = api.submit(tiny_spec())
    page.goto(f"{stack.url}/workers")
    (field := page.locator(f"#priority-{run_id}")).fill("1")
    ahead = api.submit(tiny_spec(priority=9))
    expect(page.locator("#queue .name").first).to_have_id(f"queued-{ahead}")
    expect(field).to_be_focused()
    page.keyboard.type("2")
    page.keyboard.press("Enter")
    expect(page.locator("#queue .name").first).to_have_id(f"queued-{run_id}")
    assert api.run(run_id)["priority"] == 12


def test_a_selection_outlives_paging_and_can_be_all_but_some(page, stack, api):
    stack.drain("main")
    api.submit_seeds(tiny_spec(project=(project := uuid.uuid4().hex), seeds=list(range(120))))
    page.goto(f"{stack.url}/?q=project:{project}&group=none")
    page.get_by_label("Choose all 120 runs").check()
    for count in ("119 runs", "118 runs"):
        page.locator("tbody .pick input").first.uncheck()
        expect(page.locator("#chosen-count")).to_have_text(count)
        if count == "119 runs":
            page.get_by_role("link", name="Next").click()
            page.wait_for_url("**page=2*")
    page.get_by_label("Tag", exact=True).fill("most")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("Tagged 118 of 118 runs.")
    page.get_by_role("button", name="Dismiss").click()
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.locator("#chosen")).to_be_hidden()
    page.get_by_label("Choose all 120 runs").check()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("alert")).to_have_text("Cancelled 120 of 120 runs.")
    page.get_by_role("button", name="Dismiss").click()
    expect(page.get_by_role("alert")).to_be_hidden()


def test_attached_code_outlives_a_bad_file_another_tab_and_a_reload(page, stack, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.py").write_text("")
    (tmp_path / "bad.zip").write_text("no zip")
    page.goto(f"{stack.url}/launch")
    page.set_input_files("#code_file", shutil.make_archive(tmp_path / "code", "zip", tmp_path / "code"))
    expect(attached := page.locator("#own-code")).to_contain_text("1 file,")
    page.set_input_files("#code_file", tmp_path / "bad.zip")
    expect(attached).to_contain_text("The code stays as it was")
    page.get_by_text("A script", exact=True).click()
    page.fill("#command", "python train.py")
    page.reload()
    expect(page.locator("#command")).to_have_value("python train.py")
    expect(attached).to_contain_text("1 file,")


def test_a_budget_that_nobody_has_seen_the_warning_for_is_not_launched(page, stack):
    page.goto(f"{stack.url}/launch")
    page.evaluate(
        "() => { steps.value = '3000100000'; steps.dispatchEvent(new Event('input', {bubbles: true}));"
        " document.getElementById('launch').requestSubmit(); }"
    )
    expect(page.locator("#large-budget")).to_be_focused()


def test_a_viewer_is_offered_nothing_that_they_may_not_do(page, stack, api, deck):
    name = uuid.uuid4().hex
    run, deleted = deck.wait(deck.submit(tiny_spec(steps=32, project=name, seeds=[0, 1])))
    deck.record(snapshot := deck.snapshots(run)[-1], dataset := f"d{name}", 1)
    deck.delete(deleted)
    page.goto(f"{stack.url}/projects")
    page.get_by_role("link", name=name).click()
    page.get_by_label("Role of the invited").select_option("viewer")
    page.get_by_role("button", name="Make an invitation").click()
    invitation = page.locator("#secret").text_content()
    page.context.clear_cookies()
    page.goto(invitation)
    for label, value in {"Name": name, "Password": f"{name}!", "Password confirmation": f"{name}!"}.items():
        page.get_by_label(label, exact=True).fill(value)
    page.get_by_role("button", name="Make my account").dblclick()
    page.get_by_role("link", name="Workspace").wait_for()
    assert not page.get_by_role("link", name="New experiment").count()
    page.goto(f"{stack.url}/runs")
    page.locator("#pick-all").check()
    paths = ["trash", "datasets", f"datasets/{dataset}", "snapshots", "sweeps", f"compare?runs={run.id}"]
    paths += [f"runs/{run.id}", f"experiments/{run.experiment}", f"snapshots/{snapshot.id}"]
    changing = (
        "form[method=post] button:not([popovertarget=export]), [form=act], [href*='/launch'], [href$='/fork']"
    )
    for path in [None, *paths, f"snapshots/{snapshot.id}/fork"]:
        if path:
            page.goto(f"{stack.url}/{path}")
        assert page.locator(changing).filter(visible=True).all_text_contents() == [], path
