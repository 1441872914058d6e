from pathlib import Path

import rollscope


def test_without_a_display_it_learns_cartpole_and_says_where_the_results_are(command):
    Path("settings.yaml").write_text("evaluation_duration: 1\n")
    demo = command(
        "demo", "--steps", 151_552, "--seed", 1, "--dir", "out", "--config", "settings.yaml"
    )
    output = demo.done()
    assert demo.complaints == ""
    for name in ("out/ppo.rollscope", "out/ppo.png"):
        assert name in output
        assert Path(name).stat().st_size > 10_000
    (run,) = rollscope.load("out/ppo.rollscope").runs
    assert (run.state, run.config["seed"], run["eval/return"].count[-1]) == ("finished", 1, 1)
    assert run["episode/return"].value[0] < 50
    assert run["episode/return"].value.max() >= 475
    assert run["env_steps"].value[-1] == 2 * run["workers/rollout-1/env_steps"].value[-1] == 151_552


def test_the_same_seed_gives_the_same_run(command):
    Path("local.yaml").write_text("num_workers: 0\n")
    for _ in range(2):
        command("demo", "--no-app", "--steps", 3000, "--seed", 5, "--config", "local.yaml").done()
    one, other = rollscope.load("runs").runs
    for key in ("episode/return", "train/value_loss"):
        assert one[key].value.tolist() == other[key].value.tolist()


def test_an_environment_that_does_not_fit_is_named(command):
    Path("pendulum.yaml").write_text("env: Pendulum-v1\n")
    demo = command("demo", "--no-app", "--config", "pendulum.yaml")
    demo.done(code=1)
    assert (
        demo.complaints == "Error: env: the demo needs discrete actions, and Pendulum-v1 has none\n"
    )
