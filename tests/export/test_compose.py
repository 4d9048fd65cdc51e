"""Checks docker-compose.yml as far as that goes without a Docker engine."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import psycopg2
import pytest
from typer.main import get_command

from monitor.cli.main import app
from tests.support.postgres import Postgres, postgres_program
from tests.support.prometheus import CONFIGS, MONITOR, ROOT, alertmanager_program, read_yaml
from tests.support.results import write_config
from tests.support.servers import require_program

DOCKERFILE = (ROOT / "Dockerfile").read_text()
COMPOSE = read_yaml(ROOT / "docker-compose.yml")
SERVICES = COMPOSE["services"]
DATASOURCES = ROOT / "grafana/provisioning/datasources/shaploss.yml"


def command_lines(service):
    """The service's commands as lists of words, those of a script and of its health check included."""
    command = service.get("command", [])
    lines = [shlex.split(line) for line in command[2].splitlines()] if command[:1] == ["sh"] else [command]
    return [line for line in [*lines, service.get("healthcheck", {}).get("test", [])[1:]] if line]


def commands_of(program):
    found = [line for service in SERVICES.values() for line in command_lines(service) if line[0] == program]
    assert found
    return found


def mounts(service):
    return {target: source for source, target, *_ in (volume.split(":") for volume in service.get("volumes", ()))}


def in_checkout(service, path):
    """The file of the checkout that a container sees at `path`, if it is one."""
    folders = {target: ROOT / source for target, source in mounts(service).items() if source.startswith(".")}
    for target, source in (folders | ({"/source": ROOT} if "build" in service else {})).items():
        if Path(path).is_relative_to(target):
            return source / Path(path).relative_to(target)
    return None


@pytest.fixture
def passwords(tmp_path):
    _, script, _ = SERVICES["passwords"]["command"]
    command = [sys.executable, in_checkout(SERVICES["passwords"], script), tmp_path / "secrets"]
    (tmp_path / "secrets").mkdir()
    subprocess.run(command, check=True)
    made = {path.name: path.read_text() for path in (tmp_path / "secrets").iterdir()}
    subprocess.run(command, check=True)
    assert made == {path.name: path.read_text() for path in (tmp_path / "secrets").iterdir()}
    return made


def test_docker_compose_accepts_the_file():
    done = subprocess.run([require_program("docker-compose"), "config", "-q"], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_images_are_pinned_ports_are_on_loopback_and_servers_have_health_checks():
    images = [service["image"] for service in SERVICES.values() if "build" not in service]
    for image in [*images, *re.findall(r"^FROM (\S+)", DOCKERFILE, re.MULTILINE)]:
        assert re.search(r":v?\d+\.\d+", image)
    needs = [need for service in SERVICES.values() for need in service.get("depends_on", {}).items()]
    for name, service in SERVICES.items():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        runs_once = (name, {"condition": "service_completed_successfully"}) in needs
        assert runs_once != ("healthcheck" in service), name


def test_each_mounted_copied_or_named_path_exists(passwords):
    for name, service in SERVICES.items():
        for source in mounts(service).values():
            assert (ROOT / source).exists() if source.startswith(".") else source in COMPOSE["volumes"]
        for path in re.findall(r"(?<![\w/:.])/[\w./-]+", f"{service.get('command')} {service.get('environment')}"):
            if local := in_checkout(service, path):
                assert local.exists(), (name, path)
            else:
                assert any(Path(path).is_relative_to(target) for target in mounts(service)), (name, path)
    provider = read_yaml(ROOT / "grafana/provisioning/dashboards/shaploss.yml")["providers"][0]
    assert (in_checkout(SERVICES["grafana"], provider["options"]["path"]) / "fleet.json").is_file()
    named = re.findall(r"/secrets/([\w.]+)", f"{SERVICES}{DATASOURCES.read_text()}")
    assert {"pgpass", "reader"} < set(named) <= set(passwords)


def test_the_image_holds_all_that_the_wheel_is_built_from():
    copied = [source for line in re.findall(r"^COPY (.*)", DOCKERFILE, re.MULTILINE) for source in line.split()[:-1]]
    assert [source for source in copied if not (ROOT / source).exists()] == []
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    for needed in [*wheel["packages"], *wheel["force-include"], project["project"]["readme"]]:
        assert any(Path(needed).is_relative_to(source) for source in copied), needed
    [extras] = re.findall(r'"\.\[(.*)\]"', DOCKERFILE)
    assert set(extras.split(",")) <= set(project["project"]["optional-dependencies"])


def test_services_find_each_other():
    config = read_yaml(CONFIGS / "prometheus.yml")
    jobs = config["scrape_configs"] + config["alerting"]["alertmanagers"]
    addresses = [target for job in jobs for target in job["static_configs"][0]["targets"]]
    addresses += [source["url"].removeprefix("http://") for source in read_yaml(DATASOURCES)["datasources"]]
    listening = {f"{name}:{port.split(':')[2]}" for name, each in SERVICES.items() for port in each.get("ports", ())}
    assert set(addresses) <= {*listening, "postgres:5432"}
    [port] = [option.default for option in get_command(app).commands["serve"].params if option.name == "port"]
    assert f"exporter:{port}" in addresses


def test_each_monitor_command_parses():
    for _, name, *arguments in commands_of("monitor"):
        arguments = ["2022-01-01" if word.startswith("$$(date") else word for word in arguments]
        get_command(app).commands[name].make_context(name, arguments)


def test_each_airflow_command_and_setting_exists(tmp_path):
    settings = [name.split("__")[1:] for name in COMPOSE["x-airflow"]["environment"] if name.startswith("AIRFLOW__")]
    code = f"""
from airflow.cli.cli_parser import get_parser
from airflow.configuration import conf
for line in {commands_of("airflow")}:
    get_parser().parse_args(line[1:])
for section, key in {settings}:
    option = conf.configuration_description[section.lower()]["options"][key.lower().removesuffix("_cmd")]
    assert option.get("sensitive") or not key.endswith("_CMD"), key
"""
    environment = os.environ | {"AIRFLOW_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_each_flag_of_prometheus_and_alertmanager_exists():
    for name, program in {"prometheus": require_program("prometheus"), "alertmanager": alertmanager_program()}.items():
        usage = subprocess.run([program, "--help"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
        for flag in SERVICES[name]["command"]:
            assert f"{flag.partition('=')[0]}=" in usage


def test_the_generated_passwords_let_each_service_into_postgres(passwords, tmp_path):
    """Runs the stack's own scripts and URLs, with a folder for the volume and a port for the host name."""
    assert len(set(passwords.values())) == len(passwords)
    with Postgres() as postgres:

        def here(text):
            text = text.replace("/secrets/", f"{tmp_path}/secrets/").replace("$$", "$")
            return text.replace("@postgres/", f"@127.0.0.1:{postgres.port}/")

        postgres.execute(f"CREATE ROLE postgres SUPERUSER LOGIN PASSWORD '{passwords['postgres']}'")
        administrator = f"postgresql://postgres:{passwords['postgres']}@127.0.0.1:{postgres.port}/postgres"
        psql = [postgres_program("psql"), administrator, "--set=ON_ERROR_STOP=1"]
        # The throwaway server's superuser has the name that the stack gives to the monitor's role.
        script = "ALTER ROLE monitor RENAME TO throwaway;\n" + (ROOT / "docker/databases.sql").read_text()
        subprocess.run(psql, input=here(script), text=True, check=True)

        settings = {name: here(value) for name, value in SERVICES["airflow-api"]["environment"].items()}
        environment = os.environ | settings | {"MONITOR_CONFIG": str(write_config(tmp_path, "m"))}
        subprocess.run([MONITOR, "metrics"], env=environment, check=True)
        airflow = settings["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"].replace("+psycopg2", "")
        psycopg2.connect(airflow, passfile=settings["PGPASSFILE"]).close()

        *shell, script = SERVICES["reader"]["command"]
        script = here(script).replace("/reader.sql", str(in_checkout(SERVICES["reader"], "/reader.sql")))
        subprocess.run([*shell, script.replace("psql ", f"{postgres_program('psql')} ")], check=True)
        source = read_yaml(DATASOURCES)["datasources"][0]
        [file] = re.findall(r"^\$__file\{(.*)\}$", source["secureJsonData"]["password"])
        login = {"user": source["user"], "password": Path(here(file)).read_text(), "port": postgres.port}
        with closing(psycopg2.connect(host="127.0.0.1", dbname=source["jsonData"]["database"], **login)) as connection:
            connection.cursor().execute("SELECT * FROM shaploss_days")
