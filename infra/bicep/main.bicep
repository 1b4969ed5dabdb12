// Cortex on Azure. No secret passes through here: `cortex deploy secrets` fills the vault.
// The app reaches each service with its managed identity. Cosmos DB and Storage admit only its
// network, through private endpoints. The vault and the scheduler are guarded by Entra alone.
// Provisioning replaces the app's settings, except for its references to the vault.
//
// Without azd, follow the hooks in azure.yaml: `cortex deploy check --register`, then this file
// with `az deployment sub create`, then `cortex deploy secrets` and `package`, then
// `func azure functionapp publish APP --python --no-build` in dist/azure, and `cortex deploy image`.
targetScope = 'subscription'

@description('Names the resource group, rg-NAME, and keeps deployments apart.')
@minLength(1)
@maxLength(64)
param environmentName string

@description('A region with Flex Consumption and the Durable Task Scheduler, such as eastus2.')
param location string

@description('The Entra object id of whoever deploys. They may read and write the vault.')
@minLength(36)
param principalId string

@description('Public IPv4 addresses or ranges, with commas, from which principalId may open the stores. Emptying it closes the firewalls, but the two role assignments stay until you delete them.')
param operatorAddresses string = ''

@description('Whether agents can have workspaces. False leaves out the registry, the NAT gateway and two subnets, but deletes none that exist.')
param workspaces bool = true

@description('Whether workspaces with no network may reach the Azure services that an image pull uses.')
param closedSubnetPulls bool = true

@description('Instances kept warm for HTTP, and as many again for orchestrations.')
@minValue(0)
param alwaysReady int = 0

@description('Requests that one instance takes at once. An open stream is one. The host holds each body in memory, so with 2048 MB a request may have 76 MB at 8, 36 MB at 16, 16 MB at 32 and 6 MB at 64.')
@minValue(2)
@maxValue(1000)
param httpConcurrency int = 32

@description('The most instances that the app scales out to.')
@minValue(1)
@maxValue(1000)
param maximumInstances int = 100

@description('The memory of each instance: 2048 or 4096. With 4096, a request may have 48 MB by default.')
@allowed([2048, 4096])
param instanceMemoryMB int = 2048

@description('The most RU/s of Cosmos DB with autoscale, as a multiple of 1000. 0 is serverless. An existing account cannot be changed from one to the other.')
@minValue(0)
param cosmosMaxThroughput int = 0

@description('Capacity units of a Dedicated scheduler. 0 is its Consumption plan.')
@minValue(0)
param schedulerCapacity int = 0

@description('The resource id of an Azure OpenAI resource that the app may call with its identity. Then azure/DEPLOYMENT is a model that needs no key.')
param azureOpenAiId string = ''

@description('The address that clients use, if it is not the app\'s own. You attach the domain yourself.')
param publicUrl string = ''

@description('The origins whose pages may call the app, with commas. Azure answers preflight requests itself, so cors_origins alone is not enough.')
param corsOrigins string = ''

@description('The OpenID Connect issuer whose users may sign in.')
param oidcIssuer string = ''

@description('The audiences that a token may name, with commas.')
param oidcAudience string = ''

@description('The agents that those users may reach, with commas.')
param oidcEntities string = ''

var suffix = uniqueString(subscription().id, environmentName, location)
var addresses = filter(map(split(operatorAddresses, ','), item => trim(item)), item => !empty(item))
var origins = filter(map(split(corsOrigins, ','), item => trim(item)), item => !empty(item))
var operatorId = empty(addresses) ? '' : principalId
// Resource Manager works out a module's scope even when the module is left out.
var openAi = split(empty(azureOpenAiId) ? '${group.id}/none' : azureOpenAiId, '/')

resource group 'Microsoft.Resources/resourceGroups@2024-03-01' = {
  name: 'rg-${environmentName}'
  location: location
  tags: { 'azd-env-name': environmentName }
}

module identity 'modules/identity.bicep' = {
  scope: group
  name: 'identity'
  params: { name: 'id-app-${suffix}', location: location }
}

module network 'modules/network.bicep' = {
  scope: group
  name: 'network'
  params: {
    suffix: suffix
    location: location
    workspaces: workspaces
    closedSubnetPulls: closedSubnetPulls
  }
}

module vault 'modules/vault.bicep' = {
  scope: group
  name: 'vault'
  params: {
    name: 'kv-${suffix}'
    location: location
    appId: identity.outputs.principalId
    deployerId: principalId
  }
}

module cosmos 'modules/cosmos.bicep' = {
  scope: group
  name: 'cosmos'
  params: {
    name: 'cosmos-${suffix}'
    location: location
    appId: identity.outputs.principalId
    operatorId: operatorId
    operatorAddresses: addresses
    maxThroughput: cosmosMaxThroughput
  }
}

module storage 'modules/storage.bicep' = {
  scope: group
  name: 'storage'
  params: {
    name: 'st${suffix}'
    location: location
    appId: identity.outputs.principalId
    appClientId: identity.outputs.clientId
    operatorId: operatorId
    operatorAddresses: addresses
  }
}

// The Functions host keeps its diagnostics in a table.
var services = [
  { name: 'Sql', zone: 'privatelink.documents.azure.com' }
  { name: 'blob', zone: 'privatelink.blob.${environment().suffixes.storage}' }
  { name: 'table', zone: 'privatelink.table.${environment().suffixes.storage}' }
]

// A subnet takes one change at a time.
@batchSize(1)
module endpoints 'modules/endpoint.bicep' = [
  for service in services: {
    scope: group
    name: 'endpoint-${service.name}'
    params: {
      name: 'pe-${service.name}-${suffix}'
      location: location
      networkId: network.outputs.id
      subnetId: network.outputs.storeSubnetId
      storeId: service.name == 'Sql' ? cosmos.outputs.id : storage.outputs.id
      service: service.name
      zoneName: service.zone
    }
  }
]

module scheduler 'modules/scheduler.bicep' = {
  scope: group
  name: 'scheduler'
  params: {
    name: 'dts-${suffix}'
    location: location
    appId: identity.outputs.principalId
    appClientId: identity.outputs.clientId
    capacity: schedulerCapacity
  }
}

module monitoring 'modules/monitoring.bicep' = {
  scope: group
  name: 'monitoring'
  params: { suffix: suffix, location: location, appId: identity.outputs.principalId }
}

module machines 'modules/workspaces.bicep' = if (workspaces) {
  scope: group
  name: 'workspaces'
  params: {
    suffix: suffix
    location: location
    appId: identity.outputs.principalId
    networkName: network.outputs.name
  }
}

module models 'modules/openai.bicep' = if (!empty(azureOpenAiId)) {
  scope: resourceGroup(openAi[2], openAi[4])
  name: 'cortex-${suffix}'
  params: { name: last(openAi), appId: identity.outputs.principalId }
}

module app 'modules/app.bicep' = {
  scope: group
  name: 'app'
  dependsOn: [endpoints]
  params: {
    suffix: suffix
    location: location
    identityId: identity.outputs.id
    subnetId: network.outputs.appSubnetId
    packagesUrl: storage.outputs.packagesUrl
    vaultName: vault.outputs.name
    insightsName: monitoring.outputs.name
    clientId: identity.outputs.clientId
    publicUrl: publicUrl
    // A browser writes an origin with no slash at its end.
    origins: map(origins, url => endsWith(url, '/') ? take(url, length(url) - 1) : url)
    alwaysReady: alwaysReady
    httpConcurrency: httpConcurrency
    maximumInstances: maximumInstances
    instanceMemoryMB: instanceMemoryMB
    settings: union(
      cosmos.outputs.settings,
      storage.outputs.settings,
      scheduler.outputs.settings,
      workspaces ? machines.outputs.settings : { WORKSPACE_BACKEND: 'none' },
      empty(azureOpenAiId) ? {} : models.outputs.settings,
      {
        CORTEX_CORS_ORIGINS: corsOrigins
        CORTEX_OIDC_ISSUER: oidcIssuer
        CORTEX_OIDC_AUDIENCE: oidcAudience
        CORTEX_OIDC_ENTITIES: oidcEntities
      }
    )
  }
}

output AZURE_RESOURCE_GROUP string = group.name
output AZURE_FUNCTION_APP_NAME string = app.outputs.name
output AZURE_KEY_VAULT_NAME string = vault.outputs.name
output CORTEX_URL string = app.outputs.url
output CORTEX_COSMOS_ENDPOINT string = cosmos.outputs.settings.CORTEX_COSMOS_ENDPOINT
output CORTEX_BLOB_ENDPOINT string = storage.outputs.settings.CORTEX_BLOB_ENDPOINT
