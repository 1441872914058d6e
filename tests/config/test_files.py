import os

import pytest

from rollscope.config import ConfigError
from rollscope.config._document import Document
from tests.config.trainers import PPO


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write


def refusal(*args):
    with pytest.raises(ConfigError) as caught:
        PPO.from_file(*args)
    return str(caught.value)


def test_a_rate_a_step_limit_and_a_name_keep_their_meanings(write):
    path = write("a.yaml", "lr: 1e-4\ntotal_steps: 5.0e4\nname: 25921e05\n")
    for read in (PPO.from_file(path), Document.open(path).data):
        values = [read["lr"], read["total_steps"], read["name"]]
        assert values == [1e-4, 50000, "25921e05"]
        assert list(map(type, values)) == [float, int, str]


@pytest.mark.parametrize("name", ["1e5", "1.10", "007", "no", "2024-01-02", "12:30"])
def test_a_text_field_gets_what_was_written(write, name):
    assert PPO.from_file(write("a.yaml", f"name: {name}\n")).name == name
    assert PPO().update_from_args([f"name={name}"]).name == name


@pytest.mark.parametrize("suffix", ["yaml", "yml", "json", "toml"])
def test_a_saved_config_loads_equal(tmp_path, suffix):
    config = PPO(
        name="1e5 é\n",
        lr=[[0, 3e-4], [1e5, 0]],
        env_config={"a": {"b": [1, {"c": "yes"}]}, "a.b": 1e20},
        policies={"red": {"overrides": {"gamma": 0.5}}, "blue": None},
        evaluation_overrides={"explore": False},
    ).freeze()
    config.save(tmp_path / f"new/a.{suffix}")
    assert PPO.from_file(tmp_path / f"new/a.{suffix}") == config


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("a.yaml", "seed: 1\ngama: 1\nlambda: 7\nnetwork:\n  dropout: 3\n", (2, 3, 5)),
        ("a.json", '{"seed": 1,\n"gama": 1,\n"lambda": 7,\n"network":\n{"dropout": 3}}', (2, 3, 5)),
        ("a.toml", "seed = 1\ngama = 1\nlambda = 7\n\n[network]\ndropout = 3\n", (2, 3, 6)),
    ],
)
def test_every_fault_names_its_file_line_and_field(write, name, text, lines):
    assert refusal(write(name, text)).splitlines() == [
        f'{name}:{lines[0]}: unknown field "gama"; did you mean "gamma"?',
        f"{name}:{lines[1]}: lambda: must be from 0 to 1",
        f"{name}:{lines[2]}: network.dropout: must be less than 1",
    ]


def laughs():
    rows = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]
    return "\n".join(["l0: &l0 lol", *rows])


BAD_FILES = [
    ("a.yaml", "lr: 1\n  gamma: [\n", "a.yaml:2: not valid YAML"),
    ("a.yaml", "network:\n\tdropout: 0\n", "a.yaml:2: not valid YAML: a tab"),
    ("a.yaml", "lr: 1\nname: \0\n", "a.yaml:2: not valid YAML"),
    ("a.yaml", 'name: "\\UFFFFFFFF"', "a.yaml:1: not valid YAML"),
    ("a.yaml", "lr: 1\nlr: 2\n", "a.yaml:2: lr: is set on line 1 too"),
    ("a.yaml", "lr: 1\n---\nlr: 2\n", "a.yaml:3: a second document"),
    ("a.yaml", "- 1\n", "a.yaml:1: a config must be a mapping"),
    ("a.yaml", "env_config: &a {b: *a}", "a.yaml:1: env_config.b: *a refers to no finished"),
    ("a.yaml", "lr: !!float x", 'a.yaml:1: lr: "x" is not a !!float'),
    ("a.yaml", laughs(), "a.yaml:6: holds more than 20,000 values"),
    ("a.yaml", "a: " + "[" * 50_000, "a.yaml:1: nested more than 32"),
    ("a.yaml", "#" * 2_000_000, "a.yaml: is larger than 1 MiB"),
    ("a.yaml", b"lr: 1\n# caf\xe9\n", "a.yaml:2: is not UTF-8"),
    ("a.json", '{\n"lr": 1,\n}', "not valid JSON"),
    ("a.json", '{\n// rate\n"lr": 1}', "a.json:2: not valid JSON: it has no comments"),
    ("a.json", '{"lr": 1,\n"lr": 2}', "a.json:2: lr: is set on line 1 too"),
    ("a.json", "[" * 500_000, "a.json: nested more than 32"),
    ("a.json", '{"a":' * 40 + "1" + "}" * 40, "a.json:1: nested more than 32"),
    ("a.toml", "lr = 1\ngamma =\n", "a.toml:2: not valid TOML"),
    ("a.toml", "a = " + "[" * 10_000, "nested more than"),
    ("a.toml", "a = " + "[" * 40 + "]" * 40, "a.toml: nested more than 32"),
    ("a.toml", "a = [" + "1," * 500_000 + "]", "a.toml: has more than 20,000 lines and values"),
    ("a.toml", "#\n" * 500_000, "a.toml: has more than 20,000 lines and values"),
    ("a.toml", "x = {a" + ".a" * 8 + " = 1}", "a.toml: a key has more than 8 parts"),
    ("a.toml", "[[a" + '."a"' * 8 + "]]  # deep", "a.toml: a key has more than 8 parts"),
    ("a.toml", "".join(f"a.b.k{n} = 1\n" for n in range(251)), "have more than 500 dots"),
    ("a.yaml", "```yaml\nlr: 1\n```\n", "a.yaml:1: ``` is Markdown"),
    ("a.yaml", "lr:\xa01\ngamma: 1\n", "a.yaml:1: has a no-break space"),
    ("a.json", " \n", "a.json: is empty"),
    ("a.ini", "", "a.ini: a config file's name must end in"),
]


@pytest.mark.parametrize(("name", "text", "message"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_a_bad_file_is_refused_with_its_cause(write, name, text, message):
    assert message in refusal(write(name, text))


@pytest.mark.parametrize("quote", ['"', "'", '"""', "'''"])
def test_what_is_in_strings_comments_and_numbers_counts_against_no_limit_of_toml(write, quote):
    words = "a.b.c.d.e.f.g.h.i = [{," * 7_000
    text = f"# {words}\n[env_config]\na = {quote}{words}{quote}\nb = [{'[0, 0.5],' * 600}]\n"
    assert PPO.from_file(write("a.toml", text)).env_config == {"a": words, "b": [[0, 0.5]] * 600}


def test_deep_json_is_refused_whatever_the_recursion_limit(write, script):
    process = script(
        """
        sys.setrecursionlimit(10**6)
        rollscope.AlgorithmConfig.from_file(sys.argv[1])
        """,
        write("a.json", "[" * 500_000),
    )
    process.done(code=1)
    assert "nested more than 32" in process.complaints


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    assert "a.yaml: cannot be read" in refusal(tmp_path / "a.yaml")
    (tmp_path / "a.yaml").mkdir()
    assert "a.yaml: is not a file" in refusal(tmp_path / "a.yaml")


def test_no_file_runs_code(write, tmp_path):
    path = write("a.yaml", "env_config:\n  a: !!python/object/apply:os.mkdir [made]\n")
    assert 'a.yaml:2: env_config.a: the tag "python/object/apply:os.mkdir"' in refusal(path)
    assert Document.open(path).get(("env_config", "a")) == ["made"]
    with pytest.raises(ConfigError, match="is not run"):
        PPO().update_from_args(["env_config.a=[!!python/object/apply:os.mkdir [made]]"])
    assert not (tmp_path / "made").exists()


def test_saving_keeps_comments_order_aliases_and_anchors(write, tmp_path):
    text = (
        "# Tuned\ngamma: 0.90  # short\nlambda: .8\n"
        "env_config: &env\n    size: 8 # cells\n    fog: yes\n"
        "evaluation_overrides:\n    env_config:\n        <<: *env\n        fog: no\n"
    )
    config = PPO.from_file(write("a.yaml", text))
    config.save("same.yaml")
    assert (tmp_path / "same.yaml").read_text() == text
    config.update_from_args(["gae_lambda=0.5", "gamma=0.5", "lr=1e-5"]).freeze().save("a.yaml")
    edited = text.replace("0.90", "0.5").replace(".8\n", "0.5\n") + "lr: 1.0e-5\n"
    assert (tmp_path / "a.yaml").read_text() == edited
    config = config.thaw().environment(env_config={"size": 9})
    config.save("a.yaml")
    assert PPO.from_file("a.yaml") == config
    assert "&env\n    size: 9 # cells" in (tmp_path / "a.yaml").read_text()


def test_saving_toml_keeps_comments_and_drops_an_emptied_field(write, tmp_path):
    text = "# Tuned\nseed = 1\nlr = 1e-3 # fast\n\n[env_config] # maze\nsize = 8\n"
    PPO.from_file(write("a.toml", text)).training(lr=0.5, seed=None).save("a.toml")
    assert (tmp_path / "a.toml").read_text() == text.replace("1e-3", "0.5").replace(
        "seed = 1\n", ""
    )


def test_a_failed_save_leaves_the_file_as_it_was(write, tmp_path, monkeypatch):
    write("a.toml", "seed = 1\n")
    with pytest.raises(ConfigError, match=r"env_config\.a: TOML cannot hold an empty value"):
        PPO(env_config={"a": None}).save("a.toml")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ConfigError, match=r"a\.toml: cannot be written: No space"):
        PPO().save("a.toml")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("a.toml", "seed = 1\n")
    ]


def test_saving_keeps_a_link_and_the_permissions(write, tmp_path):
    real = tmp_path / write("real.yaml", "seed: 1\n")
    real.chmod(0o600)
    (tmp_path / "link.yaml").symlink_to(real)
    PPO(seed=2).save("link.yaml")
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("seed: 2\n", 0o600)


def test_overrides_reach_into_mappings_lists_and_nested_configs():
    config = PPO(env_config={"keep": 1, "a.b": 1}, seed=1).update_from_args(
        [
            "lr=[[0, 3e-4], [1e5, 0]]",
            "--total_steps=1e6",
            "env_config.map.size=8",
            "env_config.a.b=x=y",
            "network.hidden.1=32",
            "seed=None",
            "explore=False",
        ]
    )
    assert config == PPO(
        lr=[[0, 3e-4], [100_000, 0]],
        env_config={"keep": 1, "a.b": "x=y", "map": {"size": 8}},
        network={"hidden": [64, 32]},
        explore=False,
    )


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("lr", '"lr" is not key=value'),
        ("a..b=1", "is not key=value"),
        ("lr=[[0, 1]", "lr: not valid YAML"),
        ("network.hidden.7=1", "network.hidden.7: no such position in a list of 2"),
        ("gamma.x=1", "gamma: must be a number"),
    ],
)
def test_a_bad_override_is_refused(override, message):
    with pytest.raises(ConfigError, match=message):
        PPO().update_from_args([override])


def test_overrides_are_checked_together_with_the_file(write):
    path = write("a.yaml", "minibatch_size: 4096\nlambda: 0.1\n")
    config = PPO.from_file(path, ["train_batch_size=8192", "gae_lambda=0.2", "network.hidden.0=8"])
    assert (config.minibatch_size, config.gae_lambda, config.network.hidden) == (4096, 0.2, [8, 64])
    assert refusal(path, ["gama=1"]).splitlines() == [
        "a.yaml:1: minibatch_size: must not exceed train_batch_size (2048)",
        'command line: unknown field "gama"; did you mean "gamma"?',
    ]


def test_a_file_that_was_valid_only_with_overrides_keeps_its_comments(write, tmp_path):
    path = write("a.yaml", "minibatch_size: 4096 # big\n")
    PPO.from_file(path, ["train_batch_size=8192"]).save(path)
    assert (tmp_path / path).read_text() == "minibatch_size: 4096 # big\ntrain_batch_size: 8192\n"


def test_a_section_with_no_entries_is_an_empty_mapping(write):
    assert PPO.from_file(write("a.yaml", "env_config:\n  # size: 8\n")) == PPO()
