"""`cortex deploy`: what `azd up` runs around the template, from a checkout.

Without azd, set DEPLOY_PROJECT and AZURE_RESOURCE_GROUP, and take the same steps yourself:

    cortex deploy check --location eastus2 --register
    az deployment sub create --location eastus2 --template-file infra/bicep/main.bicep
        --parameters environmentName=NAME location=eastus2 principalId=YOUR_OBJECT_ID
    cortex deploy secrets
    cortex deploy package
    (cd dist/azure && func azure functionapp publish APP_NAME --python --no-build)
    cortex deploy image
"""
