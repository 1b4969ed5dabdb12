"""The compiled template, held against the code that runs in what it makes."""

import json
import re
from importlib.metadata import version
from ipaddress import ip_network
from itertools import combinations

import pytest
from ruamel.yaml import YAML

from cortex.cli.deploy import image, package, subscription, variables, vault
from docs.generate import written
from shared.config import load_config
from shared.config.environment import KNOWN
from shared.config.function_app import BODY_LIMIT
from shared.storage import blob_storage, cosmos
from shared.workspaces.helper import PORT
from tests.hosts.deploy.arm import guid
from tests.hosts.deploy.conftest import DEPLOYER, OPENAI, deploy
from tests.support.processes import ROOT
from tests.support.read_only import PACKAGE_SETTINGS

MODELS = "/subscriptions/s/resourceGroups/ai/providers/Microsoft.CognitiveServices/accounts/models"
# From Azure's list of built-in roles.
ROLES = {
    "00000000-0000-0000-0000-000000000002": "Cosmos DB Data Contributor",
    "0a9a7e1f-b9d0-4cc4-a60d-0319b160aaa3": "Storage Table Data Contributor",
    "0ad04412-c4d5-4796-b79c-f76d14c8d402": "Durable Task Data Contributor",
    "3913510d-42f4-4e42-8a64-420c390055eb": "Monitoring Metrics Publisher",
    "4633458b-17de-408a-b874-0445c86b69e6": "Key Vault Secrets User",
    "5e0bd9bd-7b93-4f28-af87-19fc36ad61bd": "Cognitive Services OpenAI User",
    "7f951dda-4ed3-4680-a7ca-43fe172d538d": "AcrPull",
    "b7e6dc6d-f1e8-4753-8033-0f276bb0955b": "Storage Blob Data Owner",
    "b86a8fe4-44ce-4948-aee5-eccb2c155cd7": "Key Vault Secrets Officer",
    "ba92f5b4-2d11-453d-a403-e96b0029c9fe": "Storage Blob Data Contributor",
    "f1a07417-d97a-45cb-824c-7a7467783830": "Managed Identity Operator",
}
both_ways = pytest.mark.parametrize("workspaces", [True, False])


def environ_of(azure):
    """As the app has it, once its references are resolved."""
    return OPENAI | {
        name: "k" * 64 if value.startswith("@Microsoft.KeyVault(") else value
        for name, value in azure.settings.items()
    }


def config_of(azure):
    return load_config({}, environ=environ_of(azure))


def grants(azure, principal):
    """Each role with its scope. A custom role is given as its actions."""
    custom = {
        role["name"]: role["properties"]["permissions"][0]["actions"]
        for role in azure.all("roleDefinitions")
    }
    found = set()
    for assignment in azure.all("roleAssignments") + azure.all("sqlRoleAssignments"):
        given = assignment["properties"]
        role = given["roleDefinitionId"].rpartition("/")[2]
        if given["principalId"] == principal:
            scope = given.get("scope", assignment["scope"])
            found |= {(name, scope) for name in custom.get(role) or [ROLES[role]]}
    return found


def app_identity(azure):
    [identity] = azure.one("sites")["identity"]["userAssignedIdentities"]
    return azure.resources[identity]


def subnets(azure):
    network = azure.one("virtualNetworks")
    return {
        f"{network['id']}/subnets/{subnet['name']}": subnet["properties"]
        for subnet in network["properties"]["subnets"]
    }


def passes(azure, subnet, direction, peer, port):
    """`peer` is all that a rule could call the other end: its range, and the tags that it has."""
    group = azure.resources[subnets(azure)[subnet]["networkSecurityGroup"]["id"]]
    rules = [rule["properties"] for rule in group["properties"]["securityRules"]]
    assert len({rule["priority"] for rule in rules}) == len(rules)
    other, own = ("source", "destination")[:: 1 if direction == "Inbound" else -1]
    names = peer if "AzurePlatformDNS" in peer else {*peer, "*"}
    for rule in sorted(rules, key=lambda rule: rule["priority"]):
        if (
            rule["direction"] == direction
            and rule[f"{own}AddressPrefix"] == rule["sourcePortRange"] == "*"
            and rule[f"{other}AddressPrefix"] in names
            and rule["destinationPortRange"] in ("*", str(port))
        ):
            return rule["access"] == "Allow"
    return True  # Azure's own last rules allow most things.


@both_ways
def test_the_apps_settings_load_with_no_mistake_or_warning(provision, workspaces):
    azure = provision(workspaces=workspaces)

    config = config_of(azure)

    assert config.warnings == ()
    assert (config.keyless, config.oidc, config.cosmos.key) == (False, [], None)
    assert config.api_keys == config.encryption_keys == ["k" * 64]
    assert azure.one("databaseAccounts")["name"] in config.cosmos.endpoint
    assert azure.one("storageAccounts")["name"] in config.blob_storage.endpoint
    assert config.public_url == azure.outputs["CORTEX_URL"]
    assert config.data_dir.is_relative_to("/tmp")
    assert config.telemetry.is_on
    assert config.workspaces.chosen == ("aci" if workspaces else None)


def test_every_setting_has_a_reader_and_no_project_can_replace_it(provision):
    settings = provision(azureOpenAiId=MODELS).settings
    scheduler = package.SCHEDULER
    for_the_host = {
        "APPLICATIONINSIGHTS_AUTHENTICATION_STRING",
        BODY_LIMIT,
        scheduler["hubName"].strip("%"),
        scheduler["storageProvider"]["connectionStringName"],
        *(f"AzureWebJobsStorage__{key}" for key in ("accountName", "credential", "clientId")),
    }
    provided = {*variables.PROVIDED, *variables.PARAMETERS, "AZURE_OPENAI_ENDPOINT"}

    assert settings.keys() - {*KNOWN} <= {*for_the_host, "AZURE_CLIENT_ID"} <= settings.keys()
    assert {name for name in settings if not variables.RESERVED.fullmatch(name)} == provided
    assert settings["CORTEX_CONFIG_FILE"] == str(package.ON_AZURE / package.CONFIG)
    assert settings["CORTEX_EMBEDDER_FOLDER"] == str(package.ON_AZURE / package.EMBEDDER)
    assert PACKAGE_SETTINGS.items() <= settings.items()


def test_sign_in_a_public_url_and_azure_openai_reach_the_config(provision):
    azure = provision(
        oidcIssuer="https://issuer.example",
        oidcAudience="api://cortex",
        oidcEntities="clerk,coder",
        publicUrl="https://ai.example",
        azureOpenAiId=MODELS,
    )

    config = config_of(azure)

    [issuer] = config.oidc
    assert (issuer.audience, issuer.entities) == (["api://cortex"], ["clerk", "coder"])
    assert (config.public_url, config.warnings) == ("https://ai.example", ())
    assert config.find_model("azure/gpt-5")[1].url.startswith("https://models.openai.example/")
    assert ("Cognitive Services OpenAI User", MODELS) in grants(
        azure, guid(app_identity(azure)["name"])
    )


def test_the_stores_are_made_as_the_code_would_make_them(provision):
    azure = provision()
    config, account = config_of(azure), azure.one("databaseAccounts")
    path = f"{account['id']}/sqlDatabases/{config.cosmos.database}/containers/{cosmos.CONTAINER}"

    assert azure.resources[path]["properties"]["resource"] == {
        "id": cosmos.CONTAINER,
        "partitionKey": {"paths": ["/pk"], "kind": "Hash", "version": 2},
        "defaultTtl": -1,
        "indexingPolicy": {"indexingMode": "consistent", **cosmos.INDEXING},
    }
    assert cosmos._item("partition", "key", {}, None).items() >= {("pk", "partition"), ("ttl", -1)}
    assert account["properties"]["consistencyPolicy"] == {"defaultConsistencyLevel": "Strong"}
    assert account["properties"]["capabilities"] == [{"name": "EnableServerless"}]
    assert account["properties"]["backupPolicy"]["type"] == "Continuous"
    containers = [c["name"].rpartition("/")[2] for c in azure.all("blobServices/containers")]
    packages = azure.one("sites")["properties"]["functionAppConfig"]["deployment"]["storage"]
    assert containers == [config.blob_storage.container, packages["value"].rpartition("/")[2]]
    assert azure.one("taskHubs")["name"].endswith(f"/{azure.settings['TASKHUB_NAME']}")


def test_throughput_can_be_provisioned_for_the_store_and_the_scheduler(provision):
    azure = provision(cosmosMaxThroughput=50_000, schedulerCapacity=1)

    options = azure.one("sqlDatabases/containers")["properties"]["options"]
    assert options == {"autoscaleSettings": {"maxThroughput": 50_000}}
    assert azure.one("databaseAccounts")["properties"]["capabilities"] == []
    assert azure.one("schedulers")["properties"]["sku"] == {"name": "Dedicated", "capacity": 1}


@pytest.mark.parametrize(
    ("count", "warm"), [(0, {}), (2, {"http": 2, "durable": 2})], ids=["cold", "warm"]
)
def test_the_app_runs_the_packages_python_and_shares_instances(provision, count, warm):
    app = provision(alwaysReady=count).one("sites")["properties"]["functionAppConfig"]
    scale = app["scaleAndConcurrency"]

    assert app["runtime"] == {"name": "python", "version": package.PYTHON}
    assert app["siteUpdateStrategy"] == {"type": "RollingUpdate"}
    assert scale["triggers"]["http"]["perInstanceConcurrency"] == 32
    assert {group["name"]: group["instanceCount"] for group in scale["alwaysReady"]} == warm


@both_ways
def test_the_app_has_a_role_for_each_service_that_it_calls_and_no_other(provision, workspaces):
    azure = provision(workspaces=workspaces)
    identity, aci = app_identity(azure), config_of(azure).workspaces.aci
    needed = {
        ("Cosmos DB Data Contributor", azure.one("databaseAccounts")["id"]),
        ("Storage Blob Data Owner", azure.one("storageAccounts")["id"]),
        ("Storage Table Data Contributor", azure.one("storageAccounts")["id"]),
        ("Durable Task Data Contributor", azure.one("taskHubs")["id"]),
        ("Key Vault Secrets User", azure.one("vaults")["id"]),
        ("Monitoring Metrics Publisher", azure.one("components")["id"]),
    }
    if workspaces:
        group = f"/subscriptions/{aci.subscription_id}/resourceGroups/{aci.resource_group}"
        actions = [f"containerGroups/{verb}" for verb in ("read", "write", "delete")]
        actions += ["locations/operations/read", "locations/operationResults/read"]
        needed |= {(f"Microsoft.ContainerInstance/{action}", group) for action in actions}
        needed |= {("Managed Identity Operator", aci.identity_id)}
        needed |= {
            (f"Microsoft.Network/virtualNetworks/subnets/{action}", subnet)
            for action in ("read", "join/action")
            for subnet in (aci.subnet_id, aci.open_subnet_id)
        }

    assert grants(azure, guid(identity["name"])) == needed
    assert azure.one("sites")["properties"]["keyVaultReferenceIdentity"] == identity["id"]
    for name in (
        "AZURE_CLIENT_ID",
        "AzureWebJobsStorage__clientId",
        "DURABLE_TASK_SCHEDULER_CONNECTION_STRING",
        "APPLICATIONINSIGHTS_AUTHENTICATION_STRING",
    ):
        assert azure.settings[name].endswith(guid(identity["name"], "client"))


def test_a_workspace_can_only_pull_the_image_that_is_built(provision):
    azure = provision()
    settings, registry = config_of(azure).workspaces, azure.one("registries")

    puller = azure.resources[settings.aci.identity_id]
    assert grants(azure, guid(puller["name"])) == {("AcrPull", registry["id"])}
    assert settings.aci.acr_server.startswith(f"{registry['name']}.")
    assert settings.tagged_image == image.IMAGE


def test_the_stores_admit_only_the_app_until_an_operator_gives_an_address(provision):
    closed, opened = provision(), provision(operatorAddresses="192.0.2.7/32, 198.51.100.0/24")
    on_the_vault = {("Key Vault Secrets Officer", closed.one("vaults")["id"])}

    def admitted(azure):
        documents = azure.one("databaseAccounts")["properties"]
        storage = azure.one("storageAccounts")["properties"]
        blobs = storage["networkAcls"]
        public = "Enabled" if documents["ipRules"] else "Disabled"
        assert documents["publicNetworkAccess"] == storage["publicNetworkAccess"] == public
        assert (blobs["defaultAction"], blobs["bypass"]) == ("Deny", "None")
        assert documents["virtualNetworkRules"] == blobs["virtualNetworkRules"] == []
        return [
            value for rule in documents["ipRules"] + blobs["ipRules"] for value in rule.values()
        ]

    assert (admitted(closed), grants(closed, DEPLOYER)) == ([], on_the_vault)
    assert admitted(opened) == ["192.0.2.7/32", "198.51.100.0/24", "192.0.2.7", "198.51.100.0/24"]
    assert grants(opened, DEPLOYER) - on_the_vault == {
        ("Cosmos DB Data Contributor", opened.one("databaseAccounts")["id"]),
        ("Storage Blob Data Contributor", opened.all("blobServices/containers")[0]["id"]),
    }


@both_ways
def test_the_app_reaches_its_stores_by_private_endpoints_in_another_subnet(provision, workspaces):
    azure = provision(workspaces=workspaces)
    known, app = subnets(azure), azure.one("sites")["properties"]["virtualNetworkSubnetId"]
    links = {link["id"]: link["properties"] for link in azure.all("virtualNetworkLinks")}
    reached = set()

    for endpoint in azure.all("privateEndpoints"):
        [connection] = endpoint["properties"]["privateLinkServiceConnections"]
        records = azure.resources[f"{endpoint['id']}/privateDnsZoneGroups/default"]["properties"]
        zone = records["privateDnsZoneConfigs"][0]["properties"]["privateDnsZoneId"]
        link, to = links[f"{zone}/virtualNetworkLinks/cortex"], connection["properties"]
        assert link["virtualNetwork"] == {"id": azure.one("virtualNetworks")["id"]}
        assert link["resolutionPolicy"] == "NxDomainRedirect"
        assert "delegations" not in known[endpoint["properties"]["subnet"]["id"]]
        reached.add((to["privateLinkServiceId"], *to["groupIds"], azure.resources[zone]["name"]))

    assert known[app].keys() == {"addressPrefix", "delegations"}
    assert reached == {
        (azure.one("databaseAccounts")["id"], "Sql", "privatelink.documents.azure.com"),
        (azure.one("storageAccounts")["id"], "blob", "privatelink.blob.core.windows.net"),
        (azure.one("storageAccounts")["id"], "table", "privatelink.table.core.windows.net"),
    }


def test_the_platform_and_the_app_allow_the_same_origins(provision):
    azure = provision(corsOrigins="https://a.example/, http://localhost:3000")

    def allowed(azure):
        return azure.one("sites")["properties"]["siteConfig"]["cors"]["allowedOrigins"]

    assert allowed(azure) == ["https://a.example", "http://localhost:3000"]
    assert config_of(azure).cors_origins == allowed(azure)
    assert allowed(provision()) == []


@pytest.mark.parametrize(
    ("memory", "requests", "megabytes"),
    [(2048, 32, 16), (2048, 64, 6), (2048, 320, 1), (4096, 32, 48), (4096, 8, 200)],
)
def test_an_instance_can_hold_the_largest_uploads_all_at_once(
    provision, memory, requests, megabytes
):
    limit = int(provision(instanceMemoryMB=memory, httpConcurrency=requests).settings[BODY_LIMIT])

    in_the_host, in_cortex = 2 * limit, 2 * min(limit, blob_storage.BLOCK_BYTES)
    assert limit == megabytes * 2**20
    assert requests * (in_the_host + in_cortex) <= (memory - 768) * 2**20


def test_workspaces_have_room_for_a_browser_and_time_for_the_pull(provision):
    azure = provision()
    own = load_config({"workspaces": {"memory": "4g"}}, environ=environ_of(azure)).workspaces

    assert (config_of(azure).workspaces.memory, own.memory) == (2 * 2**30, 4 * 2**30)
    assert own.start_seconds == 900


@both_ways
def test_the_check_knows_each_provider_that_the_template_needs(provision, workspaces):
    azure = provision(workspaces=workspaces)
    kinds = [resource["type"] for resource in azure.resources.values()]
    for subnet in subnets(azure).values():
        kinds += [entry["properties"]["serviceName"] for entry in subnet.get("delegations", ())]
    always_registered = {"Microsoft.Authorization", "Microsoft.Resources"}

    target = subscription.DeployTarget("eastus2", None, workspaces, None)

    assert {kind.partition("/")[0] for kind in kinds} - always_registered == {*target.providers}
    assert {*target.types} <= {*kinds}


def test_no_service_takes_a_key_or_a_password(provision):
    azure = provision()

    assert azure.one("databaseAccounts")["properties"]["disableLocalAuth"] is True
    assert azure.one("storageAccounts")["properties"]["allowSharedKeyAccess"] is False
    assert azure.one("components")["properties"]["DisableLocalAuth"] is True
    assert azure.one("workspaces")["properties"]["features"]["disableLocalAuth"] is True
    assert azure.one("registries")["properties"]["adminUserEnabled"] is False
    assert azure.one("vaults")["properties"]["enableRbacAuthorization"] is True
    policies = azure.all("basicPublishingCredentialsPolicies")
    assert [policy["properties"] for policy in policies] == [{"allow": False}] * 2


def test_no_secret_is_made_read_or_put_out(template, provision):
    azure = provision()

    assert azure.all("secrets") == []
    assert not re.search(r"\blist[A-Z]\w*\(|newGuid|getSecret", json.dumps(template))
    assert not re.search("InstrumentationKey|KeyVault", json.dumps([*azure.modules.values()]))
    assert all(re.search("_(GROUP|NAME|URL|ENDPOINT)$", name) for name in azure.outputs)
    for name in vault.GENERATED:
        assert azure.settings[name] == vault.reference(azure.one("vaults")["name"], name)


def test_a_second_provision_keeps_a_projects_secrets_and_drops_what_is_stale(provision):
    first = provision()
    added = {"SHOP_TOKEN": vault.reference(first.one("vaults")["name"], "SHOP_TOKEN")}

    second = provision(first.settings | added, workspaces=False)

    assert second.settings == provision(workspaces=False).settings | added
    assert "appSettings" not in second.one("sites")["properties"]["siteConfig"]


@pytest.mark.parametrize("pulls", [True, False])
def test_a_workspace_is_reached_only_by_the_app_and_reaches_only_what_it_may(provision, pulls):
    azure = provision(closedSubnetPulls=pulls)
    aci, known = config_of(azure).workspaces.aci, subnets(azure)
    app = azure.one("sites")["properties"]["virtualNetworkSubnetId"]
    inside = {"app": app, "closed": aci.subnet_id, "open": aci.open_subnet_id}
    peers = {name: {known[at]["addressPrefix"], "VirtualNetwork"} for name, at in inside.items()}
    peers |= {
        "web": {"Internet"},
        "cosmos": {"Internet", "AzureCosmosDB"},
        "vault": {"Internet", "AzureKeyVault"},
        "storage": {"Internet", "Storage", "Storage.eastus2"},
        "registry": {"Internet", "AzureContainerRegistry.eastus2"},
        "entra": {"Internet", "AzureActiveDirectory"},
        "dns": {"AzurePlatformDNS"},
    }

    def allowed(subnet, direction, port):
        return {
            name for name, peer in peers.items() if passes(azure, subnet, direction, peer, port)
        }

    for_a_pull = {"storage", "registry", "entra", "dns"}
    assert allowed(aci.subnet_id, "Outbound", 443) == (for_a_pull if pulls else set())
    assert allowed(aci.subnet_id, "Outbound", PORT) <= {"dns"}
    assert allowed(aci.open_subnet_id, "Outbound", 443) == {"web", *for_a_pull}
    assert not allowed(aci.open_subnet_id, "Outbound", PORT) & inside.keys()
    for subnet in (aci.subnet_id, aci.open_subnet_id):
        assert allowed(subnet, "Inbound", PORT) - {"dns"} == {"app"}
        assert allowed(subnet, "Inbound", 8000) <= {"dns"}
        assert known[subnet]["natGateway"] == {"id": azure.one("natGateways")["id"]}
        assert "ContainerInstance" in known[subnet]["delegations"][0]["properties"]["serviceName"]
    ranges = [ip_network(subnet["addressPrefix"]) for subnet in known.values()]
    [whole] = azure.one("virtualNetworks")["properties"]["addressSpace"]["addressPrefixes"]
    assert all(part.subnet_of(ip_network(whole)) for part in ranges)
    assert not any(one.overlaps(other) for one, other in combinations(ranges, 2))


def test_without_workspaces_nothing_of_theirs_is_made(provision):
    azure = provision(workspaces=False)
    kinds = ("natGateways", "publicIPAddresses", "networkSecurityGroups", "registries")

    assert [found for kind in kinds for found in azure.all(kind)] == []
    assert (len(subnets(azure)), len(azure.all("userAssignedIdentities"))) == (2, 1)


def test_azd_is_given_every_parameter_with_its_default_and_the_docs_name_it(template):
    given = json.loads((ROOT / "infra/bicep/main.parameters.json").read_text())["parameters"]
    docs = written("environment")

    assert given.keys() == template["parameters"].keys()
    for name, parameter in template["parameters"].items():
        variable, _, default = given[name]["value"].strip("${}").partition("=")
        assert default == str(parameter.get("defaultValue", "")).lower()
        assert f"`{name}`" in docs
        assert f"`{variable}`" in docs


def test_azd_runs_real_commands_and_deploys_their_package_to_the_app(provision):
    project = YAML().load(ROOT / "azure.yaml")
    [(name, service)] = project["services"].items()
    hooks = project["hooks"] | service["hooks"]

    assert provision().one("sites")["tags"] == {"azd-service-name": name}
    assert (ROOT / project["infra"]["path"] / "main.bicep").is_file()
    assert [*service["hooks"]] == ["prepackage"]  # Others would use up the upload's time.
    helps, may_fail = {}, {}
    for when, hook in hooks.items():
        assert hook["windows"] == hook["posix"] | {"shell": "pwsh"}
        command = hook["posix"]["run"].removeprefix("uv run cortex deploy ")
        helps[when] = deploy(*command.split(), "--help", COLUMNS="200")
        may_fail[when, command] = hook["posix"].get("continueOnError", False)
    assert [done.returncode for done in helps.values()] == [0] * 4
    assert service["dist"] in helps["prepackage"].stdout
    assert may_fail == {
        ("preprovision", "check --register"): False,
        ("prepackage", "package"): False,
        ("predeploy", "secrets"): False,
        ("postdeploy", "image"): True,
    }


def test_the_host_ends_no_activity_and_drops_no_line_of_the_log():
    host = json.loads((ROOT / "host.json").read_text())

    assert host["functionTimeout"] == "-1"  # At a limit it would restart the whole worker.
    assert host["logging"]["logLevel"]["Function"] == "Debug"  # So that `log_level` decides.
    assert host["logging"]["applicationInsights"]["samplingSettings"] == {"isEnabled": False}


def test_azure_runs_the_python_runtime_that_the_tests_run():
    pinned = f"\nazure-functions-runtime=={version('azure-functions-runtime')} "

    assert pinned in (ROOT / "requirements.txt").read_text()


def test_the_image_pulls_nothing_from_docker_hub():
    recipe = (ROOT / image.RECIPE).read_text()
    stages = re.findall(r"^FROM \S+ AS (\w+)", recipe, re.M)

    pulled = set(re.findall(r"(?:^FROM |--from=)(\S+)", recipe, re.M)) - {*stages}

    assert {name.partition("/")[0] for name in pulled} == {"mcr.microsoft.com"}
