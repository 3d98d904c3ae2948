# Half an hour of hack/demo.yaml: a peak of load, and three releases.
seconds: 1800
events:
- {at: 60, scale: storefront, replicas: 33}
- {at: 180, scale: checkout, replicas: 28}
- {at: 240, restart: mailer}
- {at: 360, scale: storefront, replicas: 42}
- {at: 480, scale: mailer, replicas: 44}
- {at: 600, scale: checkout, replicas: 24}
- {at: 720, scale: storefront, replicas: 36}
- {at: 780, restart: checkout}
- {at: 900, scale: checkout, replicas: 30}
- {at: 1020, scale: mailer, replicas: 30}
- {at: 1140, scale: storefront, replicas: 30}
- {at: 1260, scale: checkout, replicas: 20}
- {at: 1380, restart: storefront}
- {at: 1560, scale: storefront, replicas: 24}
