# The ciphertext is a placeholder. Replace this file with what `kubeseal` writes for your key.
apiVersion: bitnami.com/v1alpha1
kind: SealedSecret
metadata:
  name: portal-login
  namespace: portal
spec:
  encryptedData:
    password: cGxhY2Vob2xkZXIgZm9yIHNlYWxlZCBjaXBoZXJ0ZXh0
