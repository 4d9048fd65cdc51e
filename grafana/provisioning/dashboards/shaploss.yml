apiVersion: 1
providers:
  - name: shaploss
    folder: SHAP loss
    type: file
    options:
      path: /etc/grafana/shaploss # the folder with fleet.json, model.json and feature.json
