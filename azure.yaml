# For `azd up`. See docs/deploy/azure.md.
name: cortex
requiredVersions:
  azd: ">= 1.24.0" # An older one may pass over remoteBuild.
infra:
  path: infra/bicep
hooks:
  preprovision:
    posix: {shell: sh, interactive: true, run: uv run cortex deploy check --register}
    windows: {shell: pwsh, interactive: true, run: uv run cortex deploy check --register}
  # These two are the project's hooks. A service's own would share its 20 minutes with the upload.
  predeploy:
    posix: {shell: sh, interactive: true, run: uv run cortex deploy secrets}
    windows: {shell: pwsh, interactive: true, run: uv run cortex deploy secrets}
  postdeploy: # The app is up by now, and works without the image.
    posix: {shell: sh, interactive: true, continueOnError: true, run: uv run cortex deploy image}
    windows: {shell: pwsh, interactive: true, continueOnError: true, run: uv run cortex deploy image}
services:
  api:
    project: .
    host: function
    language: python
    dist: dist/azure
    remoteBuild: false # The package has its libraries. A build on Azure is given only a minute.
    hooks:
      prepackage:
        posix: {shell: sh, interactive: true, run: uv run cortex deploy package}
        windows: {shell: pwsh, interactive: true, run: uv run cortex deploy package}
