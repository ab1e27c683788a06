"""From `[outputs]` to the outputs. Each one's library loads only if it is on."""

from dataclasses import fields

from basestation.outputs.output import Output
from basestation.outputs.tidy import grouping
from basestation.planning.prepared import PreparedRun
from basestation.scenario.keys import OutputsKeys
from node_agent.errors import BadInput
from node_agent.mqtt.broker import Broker, parse_broker


def outputs_of(prepared: PreparedRun) -> list[Output]:
    """Raises BadInput for a setting that cannot work, before anything is opened."""
    scenario, outputs = prepared.scenario, list[Output]()
    keys, name, grouped = scenario.outputs, scenario.run.name, grouping(scenario)
    _refuse_strays(keys)
    if keys.prometheus:
        from basestation.outputs.prometheus import PrometheusEndpoint

        nodes = len(prepared.model.network) + len(prepared.model.network.outside)
        outputs.append(PrometheusEndpoint(keys.prometheus, name, grouped, nodes))
    if keys.influxdb:
        from basestation.outputs.influx_api import Database
        from basestation.outputs.influxdb import InfluxWriter

        database = Database(keys.influxdb, keys.influxdb_token_file, keys.influxdb_ca_file)
        outputs.append(InfluxWriter(database, name, grouped))
    if broker := home_assistant_broker(keys):
        from basestation.outputs.home_assistant import HomeAssistantDevice

        prefix = keys.home_assistant_prefix or "homeassistant"
        outputs.append(HomeAssistantDevice(broker, prefix, name, grouped))
    return outputs


def home_assistant_broker(keys: OutputsKeys) -> Broker | None:
    if not keys.home_assistant:
        return None
    try:
        return parse_broker(
            keys.home_assistant,
            keys.home_assistant_username,
            keys.home_assistant_password_file,
            keys.home_assistant_ca_file,
        )
    except BadInput as error:
        raise BadInput(f"[outputs] home_assistant: {error}") from None


def _refuse_strays(keys: OutputsKeys) -> None:
    for output in ("influxdb", "home_assistant"):
        for each in fields(keys):
            if (
                each.name.startswith(output)
                and getattr(keys, each.name)
                and not getattr(keys, output)
            ):
                raise BadInput(f"[outputs] has {each.name}, but no {output}; give its URL too")
